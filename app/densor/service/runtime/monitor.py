"""Counts scored records, off the requests' path, for the anomaly rate and for drift.

The window is cut into periods. Each worker adds its counts to a file of its own for the version and the
period, and a report sums all workers' files.
"""

import os
import time
from collections import defaultdict, deque
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from prometheus_client.metrics_core import GaugeMetricFamily

from densor.anomaly.drift import Counts, DriftReport
from densor.schemas.layout import Cells
from densor.service.runtime import metrics
from densor.service.runtime.catalog import Served
from densor.service.runtime.folder import SharedFolder

PERIODS = 12
ALPHA = 0.01
BYTES_AT_ONCE = 2 << 20
SUFFIX = ".counts"


def pack_scored(cells: Cells, p_value: NDArray[np.float64]) -> bytes:
    """A row for each record: its cells, then its p-value. The bytes of any rows can be joined."""
    scored = np.empty((len(p_value), len(cells) + 1))
    scored[:, :-1], scored[:, -1] = cells.T, p_value
    return scored.tobytes()


class Monitor:
    """Any thread may call `add`. The other methods are for one thread."""

    def __init__(self, folder: SharedFolder, window_seconds: int) -> None:
        self.window_seconds = window_seconds
        self._folder = folder
        self._uncounted: deque[tuple[Served, bytes]] = deque()
        self._uncounted_bytes = 0

    def add(self, served: Served, scored: bytes) -> None:
        self._uncounted.append((served, scored))
        self._uncounted_bytes += len(scored)

    @property
    def is_behind(self) -> bool:
        return self._uncounted_bytes >= BYTES_AT_ONCE

    def flush(self) -> None:
        pieces, size, self._uncounted_bytes = defaultdict(list), 0, 0
        for left in reversed(range(len(self._uncounted))):
            served, scored = self._uncounted.popleft()
            pieces[served].append(scored)
            if (size := size + len(scored)) >= BYTES_AT_ONCE or not left:
                for served, some in pieces.items():
                    self._count(served, b"".join(some))
                pieces, size = defaultdict(list), 0

    def tidy(self) -> None:
        """Brings back this worker's files if they were removed, and deletes those of earlier periods."""
        self._folder.restore(SUFFIX)
        for name in self._folder.names(SUFFIX):
            if not self._is_current(name):
                self._folder.remove(name)

    def report(self, served: Served) -> DriftReport:
        drift = served.model.detector.drift
        counts = np.zeros(drift.size, np.int64)
        for name in self._folder.names(SUFFIX):
            if name.startswith(_label(served)) and self._is_current(name):
                counts += _counts(self._folder.read(name))
        return served.model.drift_report(counts)

    def gauges(self, versions: Iterable[Served]) -> list[GaugeMetricFamily]:
        labels = ["model", "version"]
        shift = GaugeMetricFamily("densor_drift_shift", "How far p-values have moved, 0 to 1", labels=labels)
        moved = GaugeMetricFamily("densor_drift_columns", "Columns that have moved", labels=labels)
        drifted = GaugeMetricFamily("densor_drifted", "Whether the scores or a column moved", labels=labels)
        for served in {str(served.stored): served for served in versions}.values():
            report, values = self.report(served), [served.stored.name, str(served.stored.version)]
            shift.add_metric(values, report.scores.shift)
            moved.add_metric(values, sum(column.moved for column in report.columns))
            drifted.add_metric(values, int(report.drifted))
        return [shift, moved, drifted]

    def _period(self) -> int:
        return int(time.time() * PERIODS / self.window_seconds)

    def _is_current(self, name: str) -> bool:
        return int(name.split("@")[-2]) > self._period() - PERIODS

    def _count(self, served: Served, packed: bytes) -> None:
        model, name = served.model, served.stored.name
        scored = np.frombuffer(packed).reshape(-1, served.columns + 1)
        cells, p_value = np.ascontiguousarray(scored[:, :-1].T), scored[:, -1]
        metrics.RECORDS.labels(name).inc(len(p_value))
        metrics.ANOMALIES.labels(name).inc(int((p_value <= ALPHA).sum()))
        file = f"{_label(served)}{self._period()}@{os.getpid()}{SUFFIX}"
        counts = model.detector.drift.count(cells, p_value) + _counts(self._folder.own(file))
        self._folder.write(file, counts.astype(np.int64).tobytes())


def _label(served: Served) -> str:
    return f"{served.stored}@{served.stored.digest[:16]}@"


def _counts(data: bytes | None) -> Counts | int:
    return np.frombuffer(data, np.int64) if data else 0
