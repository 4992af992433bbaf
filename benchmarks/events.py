"""Fraud found among card payments, and synthetic customers beside mostlyai-engine's.

python -m benchmarks.events [fraud] [histories] [speed]
"""

from datetime import date, timedelta

import polars as pl
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.common import DATA

DAY = pl.col("time").dt.date()
TRAINED_UNTIL, TESTED_FROM, BLOCKED_FROM = date(2018, 7, 31), date(2018, 8, 8), date(2018, 7, 25)
COMPROMISED_TERMINAL = 2


def payments() -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame, pl.Series]:
    """The handbook's protocol: rows to train on, the test week's history, that week, and its rows that count.

    A customer's payments stop counting once a fraud of theirs is known.
    """
    rows = pl.read_parquet(DATA / "events" / "card_payments.parquet")
    test = rows.filter(DAY >= TESTED_FROM)
    frauds = rows.filter(pl.col("is_fraud") == 1, DAY >= BLOCKED_FROM)
    known = frauds.group_by("customer_id").agg(known=DAY.min() + timedelta(days=8))
    counts = test.join(known, "customer_id", "left", maintain_order="left").select(pl.col("known") > DAY)
    return (
        rows.filter(DAY <= TRAINED_UNTIL),
        rows.filter(DAY < TESTED_FROM),
        test,
        counts.to_series().fill_null(True),
    )


def figures(test: pl.DataFrame, risk: pl.Series) -> list[str]:
    others = test["scenario"] != COMPROMISED_TERMINAL
    found = [
        roc_auc_score(test["is_fraud"], risk),
        average_precision_score(test["is_fraud"], risk),
        average_precision_score(test["is_fraud"].filter(others), risk.filter(others)),
    ]
    return [f"{figure:.3f}" for figure in found]
