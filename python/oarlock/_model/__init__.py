"""`paddle.Model`, `summary` and `flops`."""
