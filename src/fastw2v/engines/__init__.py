"""Ways to do a schedule's jobs, and the one rule that merges their copies of a row."""
