"""The data, and how it is split."""

import math
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.common import DATA
from densor.examples import PENGUINS
from densor.examples.payments import payments
from densor.tables.io.reading import read_table

SETS = sorted(path.stem for path in (DATA / "anomaly").glob("*.npz"))
HALVES = {"design": SETS[0::2], "other": SETS[1::2]}
"""The detector's signals and constants were chosen on the first half."""
CONTAMINATION = 0.03
MOST_TRAINING_ROWS = 8000


class Split(NamedTuple):
    train: np.ndarray
    train_label: np.ndarray
    test: np.ndarray
    test_label: np.ndarray


def split_set(name, contaminated):
    """Contamination moves anomalies from the test rows to the training rows, but never more than half."""
    with np.load(DATA / "anomaly" / f"{name}.npz") as file:
        normal, test, label = file["train"], file["test"], file["label"] > 0
    rng = np.random.default_rng(0)
    normal = normal[np.sort(rng.permutation(len(normal))[:MOST_TRAINING_ROWS])]
    anomalies = rng.permutation(np.flatnonzero(label))
    count = min(math.ceil(len(normal) * CONTAMINATION / (1 - CONTAMINATION)), len(anomalies) // 2)
    moved = anomalies[: count * contaminated]
    train_label = np.arange(len(normal) + len(moved)) >= len(normal)
    return Split(
        np.vstack([normal, test[moved]]), train_label, np.delete(test, moved, 0), np.delete(label, moved)
    )


def split_table(name):
    """Training rows and new ones."""
    if name == "payments":
        months = (payments(date(2025, month, 1)).filter(is_fraud=0).drop("is_fraud") for month in (3, 4))
        return tuple(months)
    frame = read_table(DATA / "tables" / f"{name}.csv.gz").sample(fraction=1, shuffle=True, seed=0)
    return frame[: int(0.7 * frame.height)], frame[int(0.7 * frame.height) :]


def nsl_kdd(part):
    """The connections, and which are attacks."""
    frame = read_table(DATA / "tables" / f"nsl_kdd_{part}.csv.gz")
    return frame.drop("attack"), frame["attack"].cast(int).to_numpy() > 0


def absurd_changes():
    """A table's name, its rows, and records made from them that no one could take for real."""
    penguins = read_table(PENGUINS)
    whole = penguins.filter(pl.col("sex").is_in(["male", "female"]))
    light = whole.filter(pl.col("body_mass_g").cast(int) < 4000)
    changes = {
        "a penguin of 7,000 g": whole.with_columns(body_mass_g=7000),
        "a flipper of 250 mm": whole.with_columns(flipper_length_mm=250),
        "a light penguin at 6,000 g, which is in range": light.with_columns(body_mass_g=6000),
    }
    yield "penguins", penguins, changes
    ledger = read_table(DATA / "events" / "payables.csv.gz")
    small = ledger.filter(
        pl.len().over("VendorNum") >= 20, pl.col("Amount").cast(float).max().over("VendorNum") < 1000
    )
    huge = small.unique("VendorNum", keep="first", maintain_order=True).with_columns(Amount=15e6)
    yield "payables", ledger, {"15,000,000 to a vendor never paid 1,000": huge}


def card_payments():
    """Training and test rows by the protocol of Le Borgne et al. (2022), with summaries of their history."""
    frame = pl.read_parquet(DATA / "events" / "card_payments.parquet").sort("time")
    amount, count = pl.col("amount"), pl.len()
    frame = _with_history(frame, "customer_id", "1d", payments_today=count)
    frame = _with_history(
        frame,
        "customer_id",
        "30d",
        payments=count,
        usual=amount.mean().round(2),
        spread=amount.std().round(2),
    )
    frame = _with_history(frame, "terminal_id", "7d", terminal_payments=count)
    for days in (1, 7, 30):
        known = {f"known_fraud_{days}": pl.col("is_fraud").mean().round(3)}
        frame = _with_history(frame, "terminal_id", f"{days}d", f"-{days + 7}d", **known)
    frame = frame.select(pl.exclude("amount", "transaction_id", "terminal_id"), "amount")
    day, tests = pl.col("time").dt.date(), []
    for today in (date(2018, 8, number) for number in range(8, 15)):
        blocked = frame.filter(day.is_between(date(2018, 7, 25), today - timedelta(8)), is_fraud=1)
        tests.append(
            frame.filter(day == today).join(blocked, on="customer_id", how="anti", maintain_order="left")
        )
    return frame.filter(day <= date(2018, 7, 31)).drop("customer_id"), pl.concat(tests).drop("customer_id")


def _with_history(frame, entity, period, offset=None, **summaries):
    by_entity = frame.sort(entity, "time")
    windows = by_entity.rolling("time", period=period, offset=offset, closed="left", group_by=entity)
    found = windows.agg(**summaries).select(*summaries, by_entity["transaction_id"])
    return frame.join(found, on="transaction_id", maintain_order="left")
