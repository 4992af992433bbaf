"""Builds the vocabulary of a category or a boolean."""

import polars as pl

from densor.tables.columns.base import PRIVACY_FLOOR, stored_dtype
from densor.tables.columns.labels import MOST_CLASSES, POOL, Labels
from densor.tables.inference.headers import may_name_a_code
from densor.tables.stand_ins import choice
from densor.tables.stand_ins.base import Indices
from densor.tables.text.series import is_text
from densor.tables.text.spelling import DASHES, MISSING, SPACE, TRUTH

MAX_LABELS = 100_000

_WORDS = r"^[^0-9]*[\p{L}\p{M}]{3}[^0-9]*$"


class LabelCounts:
    """The rows of each distinct value, commonest first, with spellings merged and missing ones set aside."""

    def __init__(self, series: pl.Series, people: Indices | None = None) -> None:
        if series.dtype.is_temporal() or series.dtype == pl.Decimal:
            series = pl.Series(series.name, [None if value is None else str(value) for value in series])
        self.series, self.na_is_label = series, False
        # One person may have used several spellings of a label.
        self._people_merged = pl.col("people").sum() if people is None else pl.col("people").max()
        values = series.fill_nan(None) if series.dtype.is_float() else series
        counts = values.drop_nulls().alias("label").value_counts(name="rows")
        if people is None:
            counts = counts.with_columns(people="rows")
        else:
            pairs = pl.DataFrame({"label": values, "person": people}).unique()
            counts = counts.join(pairs.group_by("label").len("people"), on="label")
        if is_text(series):
            counts = self._merge_spellings(counts)
        self.counts = counts.sort("rows", "label", descending=[True, False])
        self.labels, self.present = self.counts["label"], int(self.counts["rows"].sum())

    def _merge_spellings(self, counts: pl.DataFrame) -> pl.DataFrame:
        label, lower = pl.col("label"), pl.col("label").str.to_lowercase()
        counts = counts.with_columns(label.cast(pl.String).str.strip_chars(SPACE)).filter(
            ~lower.is_in([*MISSING])
        )
        others = counts.filter(lower != "na")["label"]
        self.na_is_label = _are_short_codes(others)
        dashes = [*DASHES] if others.str.len_chars().gt(2).any() else []
        counts = counts.filter(~lower.is_in(dashes if self.na_is_label else ["na", *dashes]))
        # Letter case tells short codes apart (mW, MW), but not words.
        key = pl.when(label.str.contains(_WORDS)).then(lower).otherwise(label).str.normalize("NFKC")
        counts = counts.sort("rows", "label", descending=[True, False])
        return (
            counts.group_by(key.alias("key"))
            .agg(label.first(), pl.col("rows").sum(), self._people_merged)
            .drop("key")
        )

    def kept_share(self) -> float:
        return int(self.counts.filter(pl.col("people") >= PRIVACY_FLOOR)["rows"].sum()) / max(self.present, 1)


def _are_short_codes(labels: pl.Series) -> bool:
    """Whether NA belongs among these: it is Namibia beside US and DE, and North America beside EMEA."""
    is_code = labels.str.contains("^([A-Z]{2,5}|[a-z]{2})$") & ~labels.str.contains("^(YES|NO|no)$")
    return bool(2 * is_code.sum() > len(labels) - labels.eq("NO").sum())


def category(counted: LabelCounts, reason: str, are_codes: bool = False) -> Labels:
    """Text and codes keep only labels that several rows share, and so does any large vocabulary."""
    counts, series = counted.counts, counted.series
    if is_text(series):
        counts = counts.filter(pl.col("label") != POOL)
    if is_text(series) or are_codes or counts.height > MOST_CLASSES:
        counts = counts.filter(pl.col("people") >= PRIVACY_FLOOR).head(MAX_LABELS)
    is_pooled = is_text(series) and counts.height < counted.counts.height
    is_code = counts.height and (
        may_name_a_code(series.name) or (is_pooled and choice.are_codes(counted.labels))
    )
    is_long = counts.height > MOST_CLASSES
    return Labels(
        name=series.name,
        kind="category",
        reason=reason,
        dtype=stored_dtype(series.dtype),
        nullable=counted.present < len(series),
        labels=tuple(counts["label"] if is_long else counts["label"].sort()),
        groups=(tuple(counts["rows"]),) if is_long else (),
        pooled=counted.counts.height - counts.height,
        pool_share=(counted.present - int(counts["rows"].sum())) / len(series),
        stand_in=choice.for_labels(counted.labels) if is_pooled and not is_code else None,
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
