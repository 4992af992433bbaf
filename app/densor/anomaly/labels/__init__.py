"""What labelled anomalies add: one more signal, and a probability."""
