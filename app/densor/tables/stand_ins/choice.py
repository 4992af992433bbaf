"""Which stand-in suits some values."""

import re
from typing import Annotated

import polars as pl
from pydantic import Field

from densor.tables.stand_ins.codes import Code, IpAddress, Serial, shapes_of
from densor.tables.stand_ins.names import Name
from densor.tables.stand_ins.words import Spread, Words

AnyStandIn = Annotated[Serial | Code | IpAddress | Name | Words | Spread, Field(discriminator="kind")]

_LARGEST_SERIAL = 1e14


def are_codes(texts: pl.Series) -> bool:
    """Whether most have one shape, with a digit in it and no words."""
    shapes = shapes_of(texts.head(2000)).str.replace_all("9+", "9").value_counts(sort=True)
    shape, count = shapes.row(0) if shapes.height else ("", 0)
    return "9" in shape and not re.search(" |aaaa", shape) and count >= 0.8 * min(len(texts), 2000)


def for_keys(series: pl.Series) -> Serial | Code:
    distinct = series.drop_nulls().unique(maintain_order=True)
    is_number = series.dtype.is_numeric()
    if is_number and (largest := distinct.cast(pl.Float64).to_numpy().max(initial=0)) < _LARGEST_SERIAL:
        return Serial.past(largest)
    texts = (distinct.cast(pl.Int128, strict=False) if is_number else distinct).cast(pl.String).drop_nulls()
    return Code.like(texts, digits_only=is_number) or Serial()


def for_labels(texts: pl.Series) -> Code | Words:
    return (Code.like(texts) if are_codes(texts) else None) or Words.like(texts)
