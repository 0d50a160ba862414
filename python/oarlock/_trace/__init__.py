"""Turns calls on arrays into programs, and runs those."""
