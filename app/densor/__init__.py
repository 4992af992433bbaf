"""Learn the distribution of a table, then score, condition and sample."""
