"""The one way from raw values to cells, whatever holds them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from densor.schemas.cancellation import checkpoint
from densor.schemas.errors import InputError
from densor.schemas.layout import OMITTED, Cells, Floats
from densor.tables.columns.base import Column
from densor.tables.io.arrays import from_numpy
from densor.tables.io.frames import as_records, kind_of, to_polars
from densor.tables.names import Names, unknown_column
from densor.tables.text.dialect import SURVEY_ROWS, Clues, Dialect, check_agrees, settle
from densor.tables.text.series import is_flat, is_text

Record = Mapping[str, Any]
Readers = dict[str, tuple[int, Callable[[Any], float]]]

FEW_ROWS = 48
"""Up to this many, going value by value beats a handful of polars calls for each column."""

_BLOCK_CELLS = 4096


class _DepartureError(Exception):
    """A value is not spelt as in training, so its source needs a survey."""


class Parser:
    """`header` names the columns, and those that a source may hold although the model ignores them."""

    def __init__(self, columns: Sequence[Column], header: Sequence[str]) -> None:
        self.columns, self.names = columns, Names(header)
        self.places = {column.name: index for index, column in enumerate(columns)}
        self._watchful = self._readers([_watching(column) for column in columns])
        self._is_matrix = list(header) == [f"x{index}" for index in range(len(columns))] and all(
            column.trained_range for column in columns
        )

    def parse(self, data: Any, dialect: Dialect | None = None) -> Cells:
        """Records, a frame, an array or a path. Without `dialect`, the data is a whole source."""
        if (records := as_records(data)) is not None:
            return self._records(records, dialect)
        if isinstance(data, np.ndarray):
            return self._array(data)
        if not dialect and (records := self._few_rows(data)):
            # An error is left to the columns' own parsers, so that its words never depend on the size.
            with suppress(InputError, _DepartureError):
                return self._read(records, self._watchful)
        return self._frame(to_polars(data), dialect)

    def parse_together(self, records: Sequence[Record], sizes: Iterable[int]) -> Cells:
        """The records of several sources, of these sizes, end to end. No source affects another."""
        try:
            return self._read(records, self._watchful)
        except _DepartureError:
            return np.hstack([self._records(records[a:b]) for a, b in pairwise(accumulate(sizes, initial=0))])

    def dialect(self, batches: Iterable[pl.DataFrame]) -> Dialect:
        """How one source differs from training. It reads only as many batches as it needs."""
        texts, rows = pl.DataFrame(), SURVEY_ROWS
        for batch in batches:
            checkpoint()
            found = pl.DataFrame(self._texts(self._present(batch)))
            texts = pl.concat([texts, found], how="diagonal") if texts.width else found
            while texts.height >= rows or not texts.width:
                dialect = self._survey(texts.head(rows))
                if not any(self._is_open(text.head(rows), dialect) for text in texts):
                    return dialect
                rows *= 2
        return self._survey(texts)

    def _survey(self, texts: Iterable[pl.Series]) -> Dialect:
        pairs = ((text, self.columns[self.places[text.name]]) for text in texts)
        return settle({c.name: Clues(c.spelling, text, c.suits) for text, c in pairs if c.spelling})

    def _is_open(self, text: pl.Series, dialect: Dialect) -> bool:
        spelling = dialect.get(text.name, self.columns[self.places[text.name]].spelling)
        return spelling is not None and spelling.answer is None and len(Clues(spelling, text).doubtful) > 0

    def _present(self, frame: pl.DataFrame) -> dict[int, pl.Series]:
        matched = self.names.match(frame.columns).items()
        return {self.places[known]: frame[name] for name, known in matched if known in self.places}

    def _texts(self, present: Mapping[int, pl.Series]) -> list[pl.Series]:
        """The columns in which a dialect can show."""
        return [
            series.cast(pl.String).alias(self.columns[index].name)
            for index, series in present.items()
            if self.columns[index].spelling and is_text(series)
        ]

    def _spelt(self, dialect: Dialect) -> Sequence[Column]:
        return [c.changed(spelling=dialect[c.name]) if c.name in dialect else c for c in self.columns]

    def _frame(self, frame: pl.DataFrame, dialect: Dialect | None) -> Cells:
        present = self._present(frame)
        columns = self._spelt(self.dialect([frame]) if dialect is None else dialect)
        if dialect is not None or frame.height > SURVEY_ROWS:
            for text in self._texts(present):
                if spelling := columns[self.places[text.name]].spelling:
                    check_agrees(spelling, text)
        cells = np.empty((len(columns), frame.height))
        for index, column in enumerate(columns):
            checkpoint()
            cells[index] = _parse_series(column, present[index]) if index in present else OMITTED
        return cells

    def _array(self, array: NDArray[Any]) -> Cells:
        fits = array.ndim == 2 and array.shape[1] == len(self.columns) and array.dtype.kind in "fiu"
        if fits and self._is_matrix and not np.isinf(array).any():
            return np.array(array.T, np.float64, order="C")
        return self._frame(from_numpy(array), None)

    def _few_rows(self, data: Any) -> list[dict[str, Any]] | None:
        """A small frame as records. For pandas that also skips the conversion, which would cost the most."""
        if isinstance(data, pl.DataFrame) and data.height <= FEW_ROWS:
            return [{k: v if v == v else None for k, v in row.items()} for row in data.iter_rows(named=True)]
        if kind_of(data) == "pandas" and data.ndim == 2 and len(data) <= FEW_ROWS and data.columns.is_unique:
            names = data.columns.tolist()
            return [
                dict(zip(names, row, strict=True)) for row in data.to_numpy(object, na_value=None).tolist()
            ]
        return None

    def _records(self, records: Sequence[Record], dialect: Dialect | None = None) -> Cells:
        if dialect is None:
            with suppress(_DepartureError):
                return self._read(records, self._watchful)
        spelt = [column.name for column in self.columns if column.spelling and not column.summary]
        texts: dict[str, list[str | None]] = {name: [None] * len(records) for name in spelt}
        for row, record in enumerate(records):
            for name, value in record.items():
                if isinstance(value, str) and (known := self.names.find(name)) in texts:
                    texts[known][row] = value.encode(errors="replace").decode()
        frame = pl.DataFrame(texts, dict.fromkeys(texts, pl.String))
        columns = self._spelt(self.dialect([frame]) if dialect is None else dialect)
        for column in columns:
            if column.spelling and column.name in texts:
                check_agrees(column.spelling, frame[column.name])
        return self._read(records, self._readers([column.parse for column in columns]))

    def _readers(self, parsers: Sequence[Callable[[Any], float]]) -> Readers:
        """Values of ignored columns land in a spare place after the last column."""
        ignored: Readers = dict.fromkeys(self.names.known, (len(parsers), lambda _: OMITTED))
        return ignored | {name: (index, parsers[index]) for name, index in self.places.items()}

    def _read(self, records: Sequence[Record], readers: Readers) -> Cells:
        blank = [OMITTED] * (len(self.columns) + 1)
        cells, rows = np.empty((len(self.columns), len(records))), []
        block = _BLOCK_CELLS // len(blank) + 1
        for place, record in enumerate(records):
            row = blank.copy()
            for name, value in record.items():
                index, parse = readers.get(name) or readers[self._known(name, record, place)]
                try:
                    row[index] = parse(value)
                except InputError as error:
                    raise InputError(error.msg, ("records", place, name), error.type) from None
            rows.append(row)
            if len(rows) == block or place + 1 == len(records):
                cells[:, place + 1 - len(rows) : place + 1], rows = np.array(rows).T[:-1], []
                checkpoint()
        return cells

    def _known(self, name: str, record: Record, row: int) -> str:
        """Unlike a table, a record may hold no extra key: a slip would silently leave a column unobserved."""
        if (known := self.names.find(name)) is None or known in record:
            raise unknown_column(name, self.names.known, ("records", row, name))
        return known


def _watching(column: Column) -> Callable[[Any], float]:
    """The column's parser, which gives up on a value that may show another dialect."""
    if (spelling := column.spelling) is None:
        return column.parse
    departs, parse = spelling.departs, column.parse

    def watching(value: Any) -> float:
        if type(value) is str and departs(value):
            raise _DepartureError
        return parse(value)

    return watching


def _parse_series(column: Column, series: pl.Series) -> Floats:
    if series.null_count() == len(series):
        return np.full(len(series), np.nan)
    if not is_flat(series):
        row = int(series.is_not_null().arg_true()[0])
        raise InputError(f"expected a single value, got {series.dtype}", ("records", row, series.name))
    return column.parse_series(series)
