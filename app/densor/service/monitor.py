"""Counts scored records, off the requests' path, for the anomaly rate and for drift.

The window is cut into periods. Each worker adds its counts to a file of its own for the version and the
period, in a folder that the workers share, and a report sums the files.
"""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from prometheus_client.metrics_core import GaugeMetricFamily

from densor.anomaly.drift import Counts, DriftReport
from densor.schemas.layout import Cells
from densor.service import metrics
from densor.service.catalog import Served

FLUSH_SECONDS = 0.1
PERIODS = 12
ALPHA = 0.01


def pack_scored(cells: Cells, p_value: NDArray[np.float64]) -> NDArray[np.float64]:
    """A row for each record: its cells, then its p-value. The bytes of any rows can be joined."""
    scored = np.empty((len(p_value), len(cells) + 1))
    scored[:, :-1], scored[:, -1] = cells.T, p_value
    return scored


class Monitor:
    def __init__(self, folder: Path, window_seconds: int) -> None:
        self.window_seconds = window_seconds
        self._folder = folder
        self._uncounted: defaultdict[Served, list[bytes]] = defaultdict(list)
        self._flushing = asyncio.Lock()

    def add(self, served: Served, scored: bytes) -> None:
        self._uncounted[served].append(scored)

    async def flush(self) -> None:
        async with self._flushing:
            uncounted, self._uncounted = self._uncounted, defaultdict(list)
            for served, pieces in uncounted.items():
                await asyncio.to_thread(self._count, served, pieces)

    async def catch_up(self) -> None:
        """Gives the other workers time to count what they have answered so far."""
        await asyncio.sleep(2 * FLUSH_SECONDS)
        await self.flush()

    def report(self, served: Served) -> DriftReport:
        drift = served.model.detector.drift
        counts = np.zeros(drift.size, np.int64)
        for path in self._current_files():
            if path.stem.startswith(_label(served)):
                with suppress(FileNotFoundError):  # Another worker found that its period had ended.
                    counts += _counts(path.read_bytes(), drift.size)
        return drift.report(counts)

    def gauges(self, versions: Iterable[Served]) -> list[GaugeMetricFamily]:
        labels = ["model", "version"]
        shift = GaugeMetricFamily("densor_drift_shift", "How far p-values have moved, 0 to 1", labels=labels)
        moved = GaugeMetricFamily("densor_drift_columns", "Columns that have moved", labels=labels)
        drifted = GaugeMetricFamily("densor_drifted", "Whether the scores or a column moved", labels=labels)
        for served in {str(served.stored): served for served in versions}.values():
            report, values = self.report(served), [served.stored.name, str(served.stored.version)]
            shift.add_metric(values, report.scores.shift)
            moved.add_metric(values, sum(column.moved for column in report.columns))
            drifted.add_metric(values, report.drifted)
        return [shift, moved, drifted]

    def _period(self) -> int:
        return int(time.time() * PERIODS / self.window_seconds)

    def _current_files(self) -> list[Path]:
        """Those of earlier periods are deleted."""
        oldest, current = self._period() - PERIODS + 1, []
        for path in self._folder.glob("*.counts"):
            if int(path.stem.split("@")[-2]) >= oldest:
                current.append(path)
            else:
                path.unlink(missing_ok=True)
        return current

    def _count(self, served: Served, pieces: list[bytes]) -> None:
        model, name = served.model, served.stored.name
        scored = np.frombuffer(b"".join(pieces)).reshape(-1, len(model.table.names) + 1)
        cells, p_value = np.ascontiguousarray(scored[:, :-1].T), scored[:, -1]
        metrics.RECORDS.labels(name).inc(len(p_value))
        metrics.ANOMALIES.labels(name).inc(int((p_value <= ALPHA).sum()))
        path = self._folder / f"{_label(served)}{self._period()}@{os.getpid()}.counts"
        if not path.exists():
            self._current_files()
        counts = model.detector.drift.count(cells, p_value)
        with path.open("r+b" if path.exists() else "w+b") as file:  # In place: a rename costs far more.
            total = counts + _counts(file.read(), len(counts))
            file.seek(0)
            file.write(total.tobytes())


def _label(served: Served) -> str:
    return f"{served.stored}@{served.stored.digest[:16]}@"


def _counts(data: bytes, size: int) -> Counts:
    """A file that was only just created counts as zeros."""
    return np.frombuffer(data, np.int64) if len(data) == 8 * size else np.zeros(size, np.int64)
