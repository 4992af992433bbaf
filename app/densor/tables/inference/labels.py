"""Builds a vocabulary, or finds that a column has none worth keeping."""

import re

import numpy as np
import polars as pl

from densor.tables.columns.base import PRIVACY_FLOOR, is_text, stored_dtype
from densor.tables.columns.labels import GROUPS, OWN_CLASSES, POOL, Labels
from densor.tables.columns.left_out import LeftOut
from densor.tables.text.spelling import DASHES, MISSING, TRUTH

MAX_LABELS = 100_000

_UUID = r"^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"
_WORDS = r"^[^0-9]*[\p{L}\p{M}]{3}[^0-9]*$"
_ID_NAME = re.compile(r"^id\b|\b(id|uuid|guid|zip|zip ?code|post(al)? ?code|phone|ssn)$")
_ENOUGH_FOR_AN_ID = 10


def words_of(name: str) -> str:
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).strip().lower()


def is_named_as_code(name: str) -> bool:
    return bool(_ID_NAME.search(words_of(name)))


class LabelCounts:
    """The rows of each distinct value, commonest first, with spellings merged and missing ones set aside."""

    def __init__(self, series: pl.Series) -> None:
        if series.dtype.is_temporal() or series.dtype == pl.Decimal:
            series = pl.Series(series.name, [None if value is None else str(value) for value in series])
        self.series, self.na_is_label = series, False
        values = series.fill_nan(None) if series.dtype.is_float() else series
        counts = values.drop_nulls().alias("label").value_counts(name="rows")
        if is_text(series):
            counts = self._merge_spellings(counts)
        self.counts = counts.sort("rows", "label", descending=[True, False])
        self.labels, self.present = self.counts["label"], int(self.counts["rows"].sum())

    def _merge_spellings(self, counts: pl.DataFrame) -> pl.DataFrame:
        label, lower = pl.col("label"), pl.col("label").str.to_lowercase()
        counts = counts.with_columns(label.cast(pl.String).str.strip_chars()).filter(~lower.is_in([*MISSING]))
        others = counts.filter(lower != "na")["label"]
        self.na_is_label = _are_short_codes(others)
        dashes = [*DASHES] if others.str.len_chars().gt(2).any() else []
        counts = counts.filter(~lower.is_in(dashes if self.na_is_label else ["na", *dashes]))
        # Letter case tells short codes apart (mW, MW), but not words.
        key = pl.when(label.str.contains(_WORDS)).then(lower).otherwise(label).str.normalize("NFKC")
        counts = counts.sort("rows", "label", descending=[True, False])
        return counts.group_by(key.alias("key")).agg(label.first(), pl.col("rows").sum()).drop("key")

    def kept_share(self) -> float:
        return int(self.counts.filter(pl.col("rows") >= PRIVACY_FLOOR)["rows"].sum()) / max(self.present, 1)


def _are_short_codes(labels: pl.Series) -> bool:
    """Whether NA belongs among these: it is Namibia beside US and DE, and North America beside EMEA."""
    is_code = labels.str.contains("^([A-Z]{2,5}|[a-z]{2})$") & ~labels.str.contains("^(YES|NO|no)$")
    return bool(2 * is_code.sum() > len(labels) - labels.eq("NO").sum())


def category(counted: LabelCounts, reason: str, are_codes: bool = False) -> Labels:
    """Text and codes keep only labels that several rows share, and so does any large vocabulary."""
    counts, series = counted.counts, counted.series
    if is_text(series):
        counts = counts.filter(pl.col("label") != POOL)
    if is_text(series) or are_codes or counts.height > OWN_CLASSES + GROUPS:
        counts = counts.filter(pl.col("rows") >= PRIVACY_FLOOR).head(MAX_LABELS)
    own = counts.height if counts.height <= OWN_CLASSES + GROUPS else OWN_CLASSES
    return Labels(
        name=series.name,
        kind="category",
        reason=reason,
        dtype=stored_dtype(series.dtype),
        nullable=counted.present < len(series),
        labels=(*counts["label"].head(own).sort().to_list(), *counts["label"].slice(own).to_list()),
        tail_counts=tuple(counts["rows"].slice(own).to_list()),
        pooled=counted.counts.height - counts.height,
        pool_share=(counted.present - int(counts["rows"].sum())) / len(series),
        na_is_label=counted.na_is_label,
    )


def boolean(counted: LabelCounts, lenient: bool = False) -> Labels | None:
    """Booleans keep their spelling: true and false, 0 and 1, or words such as yes and no."""
    series, dtype = counted.series, stored_dtype(counted.series.dtype)
    if not 0 < counted.counts.height <= 20:
        return None
    spellings = counted.labels.to_list()
    truths = [TRUTH.get(s.lower()) if isinstance(s, str) else {0: False, 1: True}.get(s) for s in spellings]
    # A column of nothing but F or N could be anything.
    is_lone_letter = is_text(series) and len(set(truths)) == 1 and len(spellings[0]) == 1
    if None in truths or (is_lone_letter and not lenient):
        return None
    commonest = dict(zip(reversed(truths), reversed(spellings), strict=True))
    labels = tuple(commonest[truth] for truth in (False, True) if truth in commonest)
    if is_text(series) and all(label.lower() in ("true", "false") for label in labels):
        labels, dtype = tuple(TRUTH[label.lower()] for label in labels), ("Boolean",)
    reason, nullable = f"only {' and '.join(map(str, labels))}", counted.present < len(series)
    return Labels(
        name=series.name, kind="boolean", reason=reason, dtype=dtype, nullable=nullable, labels=labels
    )


def identifier_or_text(counted: LabelCounts) -> LeftOut | None:
    """A column whose values hardly ever repeat teaches nothing, and would leak what it holds."""
    labels, name = counted.labels, counted.series.name
    if counted.present < _ENOUGH_FOR_AN_ID:
        return None
    is_distinct, kept = len(labels) >= 0.9 * counted.present, counted.kept_share()
    words = np.median(labels.head(1000).cast(pl.String).str.count_matches(r"\S+").to_numpy())
    if (is_distinct and words > 1) or (kept < 0.1 and words > 4):
        return LeftOut(name=name, kind="text", reason="free text: values hardly ever repeat")
    # Only text can show the pool in a sample, so other codes need most of their rows outside it.
    is_too_rare = kept == 0 and is_named_as_code(name) if is_text(labels) else kept < 0.5
    return (
        identifier(counted.series, "an ID: values hardly ever repeat") if is_distinct or is_too_rare else None
    )


def identifier(series: pl.Series, reason: str) -> LeftOut:
    if not series.dtype.is_numeric():
        is_uuid = is_text(series) and series.drop_nulls().head(100).cast(pl.String).str.contains(_UUID).any()
        return LeftOut(name=series.name, kind="id", reason=reason, is_uuid=is_uuid)
    digits = len(str(series.cast(pl.Int128, strict=False).max()))
    dtype = stored_dtype(series.dtype) if series.dtype in (pl.UInt64, pl.Float64) else ("Int64",)
    return LeftOut(
        name=series.name, kind="id", reason=reason, dtype=dtype, first_id=10**digits if digits < 15 else 1
    )
