"""Arrow, and the steps between its tables and ours that Parquet shares."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import IO, Any, cast

import polars as pl
import pyarrow as pa

from densor.tables.io.sheets import check_names

PANDAS_INDEX = r"^__(index_level_\d+|null_dask_index)__$"
"""pandas stores a frame's unnamed index as a column, which was never part of the table."""

_PERIODS = {"D": ("M8[D]", 1), "M": ("M8[M]", 1), "Q-DEC": ("M8[M]", 3), "Y-DEC": ("M8[Y]", 1)}
"""pandas stores a period as a count from 1970. By frequency: NumPy's unit, and how many make one period."""


def read(file: IO[bytes]) -> Iterator[pl.DataFrame]:
    """An Arrow (Feather) file. The first frame has no rows."""
    reader = pa.ipc.open_file(file)
    yield to_frame(reader.schema.empty_table())
    yield from (to_frame(reader.get_batch(index)) for index in range(reader.num_record_batches))


def to_frame(table: pa.Table | pa.RecordBatch) -> pl.DataFrame:
    check_names(table.schema.names)
    frame = pl.DataFrame(table).select(pl.exclude(PANDAS_INDEX))
    foreign = [name for name, dtype in frame.schema.items() if isinstance(dtype, pl.BaseExtension)]
    return frame.with_columns(_unwrapped(frame[name]) for name in foreign) if foreign else frame


def _unwrapped(column: pl.Series) -> pl.Series:
    """An extension type as what it stores, except that a period becomes its first day, as from a frame."""
    dtype, stored = cast(pl.BaseExtension, column.dtype), column.ext.storage()
    frequency = re.search(r'"freq": "([\w-]+)"', dtype.ext_metadata() or "")
    if dtype.ext_name() != "pandas.period" or not frequency or frequency[1] not in _PERIODS:
        return stored
    unit, length = _PERIODS[frequency[1]]
    return pl.Series(column.name, (stored * length).cast(pl.Float64).to_numpy().astype(unit).astype("M8[D]"))


def write(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    write_with(lambda schema: pa.ipc.new_file(file, schema), frames)


def write_with(open_writer: Callable[[pa.Schema], Any], frames: Iterable[pl.DataFrame]) -> None:
    with ExitStack() as stack:
        writer = None
        for frame in frames:
            # Each batch would bring its own dictionary, and an Arrow file may hold only one.
            table = frame.cast({pl.Categorical: pl.String}).to_arrow()
            writer = writer or stack.enter_context(open_writer(table.schema))
            writer.write_table(table)
