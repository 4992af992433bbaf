"""Whether recent records still look like the training rows. It keeps counts, never records."""

from densor.anomaly.drift.clumping import Clumping
from densor.anomaly.drift.counter import Counts, DriftCounter
from densor.anomaly.drift.report import SIMULATED, ColumnDrift, Drift, DriftReport, Hours

__all__ = ["SIMULATED", "Clumping", "ColumnDrift", "Counts", "Drift", "DriftCounter", "DriftReport", "Hours"]
