"""Scientific programs in float64: long loops of small steps, and their gradients."""
