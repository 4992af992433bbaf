"""Where live history is kept."""
