"""Single ops and small models, as users write them, beside PyTorch."""
