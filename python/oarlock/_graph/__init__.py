"""Programs, variables and parameters, and the helpers that append ops to a program."""
