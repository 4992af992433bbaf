"""Anomaly scores beside their peers: `python -m benchmarks.anomaly`."""
