"""Products of bytes, compiled also for each set that adds dot products."""
