"""What there is to do: score a file or draw a sample. A job can run whole, or as independent tasks."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from pathlib import Path

import polars as pl

from densor.batch.overlap import one_ahead
from densor.model import Model
from densor.queries.sample import Part, split
from densor.schemas.conditions import Conditions
from densor.schemas.errors import InputError
from densor.tables.io.frames import counting_from
from densor.tables.io.parquet import RowGroups
from densor.tables.io.reading import estimate_rows, parquet_pieces, read_batches, read_piece

Batches = Iterable[tuple[pl.DataFrame, "Totals"]]
Task = Callable[[Model], Batches]

_BATCH_CELLS = 1 << 19
_PARTS_PER_TASK = 16


@dataclass
class Totals:
    """What some rows held."""

    rows: int = 0
    anomalies: int = 0
    unseen: Counter[str] = field(default_factory=Counter)
    missing: set[str] = field(default_factory=set)

    def add(self, other: "Totals") -> None:
        self.rows += other.rows
        self.anomalies += other.anomalies
        self.unseen += other.unseen
        self.missing |= other.missing


@dataclass(frozen=True)
class ScoreJob:
    """Every row of a file, in order, with its scores added."""

    data: Path
    alpha: float = 0.01
    explain: bool = False
    keep: tuple[str, ...] = ()
    """Columns that go to the output without the model seeing them."""
    prefix: str = ""

    def whole(self, model: Model) -> Batches:
        return self._add_scores(model, read_batches(self.data, _batch_rows(model)), 0)

    def tasks(self) -> list[Task]:
        pieces = parquet_pieces(self.data.absolute())
        first_rows = accumulate((piece.rows for piece in pieces[:-1]), initial=0)
        return [partial(self._piece, *placed) for placed in zip(pieces, first_rows, strict=True)]

    def estimate_rows(self) -> int | None:
        return estimate_rows(self.data)

    def _piece(self, piece: RowGroups, first_row: int, model: Model) -> Batches:
        return self._add_scores(model, read_piece(piece, _batch_rows(model)), first_row)

    def _add_scores(self, model: Model, batches: Iterable[pl.DataFrame], first_row: int) -> Batches:
        added = ["log_prob", "p_value", "risk", "anomaly", *(["unseen", "reasons"] if self.explain else [])]
        for batch in one_ahead(batches):
            self._check_names(batch.columns, added)
            records = batch.drop(self.keep)
            with counting_from(first_row), _suggesting_keep():
                scores = model.score(records, alpha=self.alpha)
            if self.explain:
                scores = scores.with_columns(_reasons(model, records, scores["anomaly"]))
            yield batch.hstack(scores.select(pl.col(added).name.prefix(self.prefix))), _totals(scores)
            first_row += batch.height

    def _check_names(self, columns: Sequence[str], added: Sequence[str]) -> None:
        if absent := [name for name in self.keep if name not in columns]:
            raise InputError(f"--keep names {absent[0]!r}, which is not a column of {self.data}")
        if taken := [self.prefix + name for name in added if self.prefix + name in columns]:
            raise InputError(f"{self.data} already has a column {taken[0]!r}; pass --prefix, such as densor_")


def _batch_rows(model: Model) -> int:
    """Fewer rows for a wide table, so that memory stays the same."""
    return min(32_768, max(256, _BATCH_CELLS // len(model.table.names)))


@contextmanager
def _suggesting_keep() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if error.type != "unknown_column":
            raise
        raise InputError(f"the model has {error.msg} (--keep COLUMN passes one on unscored)") from None


def _reasons(model: Model, records: pl.DataFrame, flagged: pl.Series) -> pl.Series:
    """For the flagged rows only: reasons cost a pass per column, and a normal row has none worth reading."""
    reasons: pl.Series = model.score(records.filter(flagged), explain=True)["reasons"]
    return reasons.gather((flagged.cum_sum().cast(pl.Int64) - 1).set(~flagged, None))


def _totals(scores: pl.DataFrame) -> Totals:
    unseen = scores["unseen"].explode().drop_nulls().value_counts()
    missing = scores["missing"].head(1).explode().drop_nulls()  # A file lacks the same columns in every row.
    return Totals(scores.height, int(scores["anomaly"].sum()), Counter(dict(unseen.rows())), set(missing))


@dataclass(frozen=True)
class SampleJob:
    """`n` drawn records. The seed fixes them, however the work is shared out."""

    n: int
    seed: int
    conditions: Conditions

    def whole(self, model: Model) -> Batches:
        return self._draw(split(self.n, self.seed), model)

    def tasks(self) -> list[Task]:
        parts = split(self.n, self.seed)
        starts = range(0, len(parts), _PARTS_PER_TASK)
        return [partial(self._draw, parts[start : start + _PARTS_PER_TASK]) for start in starts]

    def estimate_rows(self) -> int:
        return self.n

    def _draw(self, parts: Sequence[Part], model: Model) -> Batches:
        return ((frame, Totals(frame.height)) for frame in model.sample_parts(self.conditions, parts))


Job = ScoreJob | SampleJob
