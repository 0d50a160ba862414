"""Running programs: executors, their settings, and the scopes that hold the values."""
