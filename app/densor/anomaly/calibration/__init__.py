"""From signals to a p-value."""
