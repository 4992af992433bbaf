"""How unusual a record is: its p-value, the columns to blame, and whether traffic has drifted."""

from densor.anomaly.detector import Detector
from densor.anomaly.rows import Fold, KnownAnomalies

__all__ = ["Detector", "Fold", "KnownAnomalies"]
