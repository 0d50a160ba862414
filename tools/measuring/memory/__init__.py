"""The memory that recomputation saves, and the time that it costs."""
