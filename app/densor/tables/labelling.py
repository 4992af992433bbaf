"""Which rows of a file are known to be anomalies, and which to be normal."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np
import polars as pl
from numpy.typing import NDArray

from densor.schemas.errors import InputError
from densor.tables.names import unknown_column
from densor.tables.text.numbers import PLAIN
from densor.tables.text.spelling import MISSING, TRUTH, folded, shown

Verdicts = NDArray[np.int8]

NORMAL, ANOMALY, UNKNOWN = 0, 1, -1


def gist(text: str) -> object:
    """Equal for texts that mean the same: 0, 0.0, false and No."""
    text = folded(text.strip())
    number = PLAIN.read(text)
    return TRUTH.get(text, text) if number is None else number


@dataclass(frozen=True)
class Labelling:
    """Rows that hold all the `values` get the verdict `matching`, and other labelled rows the opposite."""

    values: Mapping[str, str]
    matching: int = ANOMALY
    yes_or_no: bool = False
    """Nobody said which value marks an anomaly, so any but a yes and a no is refused."""

    @classmethod
    def choose(
        cls, label: str | None, value: str | None, normal: Mapping[str, str], columns: Collection[str]
    ) -> "Labelling":
        """From what the user asked for, or else from the `normal` values that the model was trained with."""
        if label is None:
            return cls({name: normal[name] for name in normal if name in columns}, NORMAL)
        if label not in columns:
            hint = "".join(f"; did you mean {name!r}?" for name in get_close_matches(label, columns, n=1))
            raise InputError(f"the data has no column {label!r} to take labels from{hint}")
        if value is not None:
            return cls({label: value})
        return cls({label: normal[label]}, NORMAL) if label in normal else cls({label: "1"}, yes_or_no=True)

    @classmethod
    def parse(cls, label: str | None, normal: Mapping[str, str], columns: Collection[str]) -> "Labelling":
        """From `COLUMN` or `COLUMN=VALUE`. Either may hold `=`, so the columns' names decide."""
        if label is None or label in columns or "=" not in label:
            return cls.choose(label, None, normal, columns)
        named = [column for column in columns if label.startswith(f"{column}=")]
        column = max(named, key=len, default=label.partition("=")[0])
        return cls.choose(column.strip(), label[len(column) + 1 :].strip(), normal, columns)

    def __str__(self) -> str:
        wanted = " and ".join(f"{name}={value}" for name, value in self.values.items())
        return f"{wanted} marks {'a normal row' if self.matching == NORMAL else 'an anomaly'}"

    def verdicts(self, frame: pl.DataFrame) -> Verdicts:
        matches, known = np.ones(frame.height, bool), np.ones(frame.height, bool)
        for name, value in self.values.items():
            texts = frame[name].cast(pl.String).fill_null("")
            gists = {text: gist(text) for text in texts.unique(maintain_order=True)}
            if self.yes_or_no:
                _check_yes_or_no(name, gists)
            matches &= texts.is_in([text for text in gists if gists[text] == gist(value)]).to_numpy()
            known &= texts.is_in([text for text in gists if gists[text] not in MISSING]).to_numpy()
        return np.select([matches, known], [self.matching, 1 - self.matching], UNKNOWN).astype(np.int8)


def _check_yes_or_no(name: str, gists: Mapping[str, object]) -> None:
    for text, meaning in gists.items():
        if meaning not in (0, 1, *MISSING):
            raise InputError(
                f"column {name!r} holds {shown(text)}, which is neither yes nor no; "
                f"say which value marks an anomaly with --label {name}=VALUE"
            )


def is_normal(frame: pl.DataFrame, normal: Mapping[str, str]) -> NDArray[np.bool_]:
    """The rows that `--normal` selects."""
    for name in normal:
        if name not in frame.columns:
            raise unknown_column(name, frame.columns, ("--normal",))
    chosen = Labelling(normal, NORMAL).verdicts(frame) == NORMAL
    if normal and not chosen.any():
        wanted = " and ".join(f"{name} = {value!r}" for name, value in normal.items())
        raise InputError(f"no row has {wanted}", ("--normal",))
    return np.asarray(chosen)
