"""Programs to run with `python -m oarlock.examples.<name>`."""
