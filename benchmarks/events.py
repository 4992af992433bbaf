"""Fraud found among card payments, and synthetic customers beside mostlyai-engine's.

python -m benchmarks.events [fraud] [histories] [speed]
"""

import resource
import subprocess
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import cross_val_predict

import densor
from benchmarks.common import DATA, PEERS, show
from benchmarks.peers import mostly

DAY = pl.col("time").dt.date()
TRAINED_UNTIL, TESTED_FROM, BLOCKED_FROM = date(2018, 7, 31), date(2018, 8, 8), date(2018, 7, 25)
COMPROMISED_TERMINAL = 2
REGISTRY = PEERS / "densor-models"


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


def command(*arguments: object) -> tuple[float, float]:
    """The seconds that `densor` takes, and the most memory in GB that any such command has taken."""
    start = time.perf_counter()
    words = [sys.executable, "-m", "densor", *map(str, arguments), "--registry", str(REGISTRY)]
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6


def fraud(folder: Path) -> None:
    train, history, test, counts = payments()
    train.drop("scenario").write_parquet(folder / "train.parquet")
    entities, rows = ["--entity", "customer_id", "--entity", "terminal_id"], []
    for name, options in [
        ("cards", ["--ignore", "is_fraud"]),
        ("cards-labelled", ["--label", "is_fraud", "--label-delay", "7d"]),
    ]:
        seconds, peak = command(
            "train", folder / "train.parquet", "--name", name, "--fresh", "--promote", *entities, *options
        )
        scores = densor.load(name, REGISTRY).score(test, history=history)
        flagged = scores["anomaly"].filter(test["is_fraud"] == 0).mean()
        found = figures(test.filter(counts), scores["risk"].filter(counts))
        rows.append([" ".join(options), *found, f"{flagged:.2%}", f"{seconds:.0f} s", f"{peak:.2f} GB"])
    header = [
        "options",
        "AUROC",
        "average precision",
        "without terminal fraud",
        "false alarms",
        "training",
        "peak",
    ]
    show("Card payments", header, rows)


def speed(folder: Path) -> None:
    """With the model that `fraud` trains."""
    path, model = DATA / "events" / "card_payments.parquet", densor.load("cards-labelled", REGISTRY)
    rows = pl.read_parquet(path)
    model.score(rows.head(1000))
    start = time.perf_counter()
    model.score(rows)
    seconds = {"library": time.perf_counter() - start}
    seconds["command"], _ = command("score", "cards-labelled", path, "-o", folder / "scores.parquet")
    show(
        "Scoring events",
        ["interface", "rows a second"],
        [[k, f"{rows.height / s:,.0f}"] for k, s in seconds.items()],
    )


def customers(purchases: pl.DataFrame) -> np.ndarray:
    day = pl.col("date").cast(pl.Date).cast(pl.Int32)
    gaps, amount = day.sort().diff(), pl.col("amt").cast(pl.Float64)
    facts = [pl.len(), day.min(), day.max(), gaps.mean(), gaps.min(), gaps.max(), amount.mean(), amount.std()]
    each = purchases.group_by("users_id", maintain_order=True).agg(
        fact.alias(str(n)) for n, fact in enumerate(facts)
    )
    return each.drop("users_id").to_numpy().round(6)


def told_apart(real: pl.DataFrame, made: pl.DataFrame) -> float:
    """The AUC of boosted trees between as many customers of each."""
    groups = customers(real), customers(made)
    size = min(map(len, groups))
    features, is_made = np.vstack([group[:size] for group in groups]), np.repeat([0, 1], size)
    order = np.random.default_rng(0).permutation(2 * size)
    trees = HistGradientBoostingClassifier(random_state=0)
    return roc_auc_score(
        is_made[order], cross_val_predict(trees, features[order], is_made[order], method="decision_function")
    )


def cdnow() -> tuple[pl.DataFrame, pl.DataFrame]:
    """The purchases of four customers in five, and of the others."""
    rows = pl.read_csv(DATA / "events" / "cdnow.csv.gz", try_parse_dates=True)
    return rows.filter(pl.col("users_id") % 5 > 0), rows.filter(pl.col("users_id") % 5 == 0)


def histories(_: Path) -> None:
    train, held_out = cdnow()
    start = time.process_time()
    model = densor.fit(train, entity="users_id")
    drawn = {"Densor": (model.sample(held_out.height, seed=0), time.process_time() - start)}
    drawn["mostlyai-engine, sequential"] = mostly.histories(
        train, "users_id", held_out["users_id"].n_unique()
    )
    drawn["real training customers"] = train.filter(pl.col("users_id") % 5 == 1), 0
    rows = [
        [tool, f"{told_apart(held_out, made):.3f}", f"{seconds:.0f}"]
        for tool, (made, seconds) in drawn.items()
    ]
    show("Telling synthetic customers from held-out ones", ["customers from", "AUC", "CPU seconds"], rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("fraud", "speed", "histories"):
        with tempfile.TemporaryDirectory() as scratch:
            {"fraud": fraud, "speed": speed, "histories": histories}[part](Path(scratch))
