"""Lets frames that come only once be read again."""

import io
import tempfile
import threading
import weakref
from collections.abc import Iterator
from itertools import count

import polars as pl


class Spool:
    """Takes frames as they are first asked for, and keeps them in a temporary file that has no name."""

    def __init__(self, frames: Iterator[pl.DataFrame]) -> None:
        self._upcoming, self._ends = frames, [0]
        self._fault: BaseException | None = None
        self._lock = threading.Lock()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def frames(self, last: bool = False) -> Iterator[pl.DataFrame]:
        """The `last` pass keeps nothing more, so it needs no disk."""
        for index in count():
            with self._lock:
                is_kept = index + 1 < len(self._ends)
                if not is_kept and self._fault:
                    raise self._fault
                if not is_kept and last:
                    self._fault = RuntimeError("the source's last pass has begun")
                    break
                frame = self._load(index) if is_kept else self._keep_next()
            if frame is None:
                return
            yield frame
        yield from self._upcoming

    def _load(self, index: int) -> pl.DataFrame:
        self._file.seek(self._ends[index])
        return pl.read_ipc_stream(self._file.read(self._ends[index + 1] - self._ends[index]))

    def _keep_next(self) -> pl.DataFrame | None:
        try:
            if (frame := next(self._upcoming, None)) is not None:
                frame.write_ipc_stream(packed := io.BytesIO(), compression="lz4")
                self._file.seek(self._ends[-1])
                self._ends.append(self._ends[-1] + self._file.write(packed.getbuffer()))
        except BaseException as error:
            self._fault = error  # A later pass must not take what came before it for the whole table.
            raise
        return frame
