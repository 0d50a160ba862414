"""Long runs, kills, lack of memory, busy cores and larger jobs."""
