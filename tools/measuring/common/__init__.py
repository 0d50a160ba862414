"""What the measurements share: worker processes, timing, tables and recorded results."""
