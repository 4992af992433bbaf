"""Densor's anomaly scores beside kNN and Isolation Forest: ranking, reasons, calibration and speed.

Every model comes from the default fit, and every score is the `risk` that the service returns.
"""

import argparse
import math
import statistics

import numpy as np
from scipy.stats import betabinom
from sklearn.compose import make_column_transformer
from sklearn.ensemble import IsolationForest
from sklearn.impute import SimpleImputer
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.common import DATA, interleave, ratio, show
from densor.schemas.layout import OMITTED
from densor.tables.io.reading import read_table
from densor.training.fit import HELD_OUT_SHARE, fit

PARTS = ("sets", "contaminated", "tables", "speed")
TABLES = ("adult_train", "shoppers", "nyc_taxis")
ALPHAS = (0.05, 0.01, 0.001)
CONTAMINATION = 0.02
SWAPS = 1000
FIXED_MASKS = 10


def fit_peers(train):
    """Functions from rows to scores. kNN is the mean distance to five neighbours."""
    neighbours = NearestNeighbors(n_neighbors=5, n_jobs=-1).fit(train)
    forest = IsolationForest(random_state=0).fit(train)
    return {
        "kNN": lambda rows: neighbours.kneighbors(rows)[0].mean(axis=1),
        "Isolation Forest": lambda rows: -forest.score_samples(rows),
    }


def contaminate(train, test, label):
    """Moves anomalies from the test rows into the training rows, but never more than half of them."""
    anomalies = np.random.default_rng(0).permutation(np.flatnonzero(label))
    moved = anomalies[: min(math.ceil(len(train) * CONTAMINATION / (1 - CONTAMINATION)), len(anomalies) // 2)]
    return np.vstack([train, test[moved]]), np.delete(test, moved, axis=0), np.delete(label, moved)


def rank_set(train, test, label):
    """AUROC, then average precision, of Densor and each peer."""
    model, scaler = fit(train), StandardScaler().fit(train)
    peers = fit_peers(scaler.transform(train))
    scores = [model.score(test)["risk"], *(peer(scaler.transform(test)) for peer in peers.values())]
    return [100 * metric(label, s) for metric in (roc_auc_score, average_precision_score) for s in scores]


def rank_sets(contaminated, most_values):
    results = {}
    for path in sorted((DATA / "anomaly").glob("*.npz")):
        with np.load(path) as file:
            data = file["train"], file["test"], file["label"]
        if data[0].size <= most_values:
            results[path.stem] = rank_set(*(contaminate(*data) if contaminated else data))
    results[f"mean of {len(results)}"] = np.mean(list(results.values()), axis=0)
    show(
        f"ADBench, with {CONTAMINATION * contaminated:.0%} anomalies among the training rows",
        ["set", *(f"{metric} {name}" for metric in ("AUROC", "AP") for name in ("Densor", "kNN", "forest"))],
        ([name, *(f"{figure:.2f}" for figure in figures)] for name, figures in results.items()),
    )


def split_table(name):
    frame = read_table(DATA / "tables" / f"{name}.csv.gz").sample(fraction=1, shuffle=True, seed=0)
    return frame[: int(0.7 * frame.height)], frame[int(0.7 * frame.height) :]


def peer_encoder(table, train):
    """Cells as scikit-learn needs them: one-hot labels, and standardised numbers with a flag where empty."""
    is_labels = np.array([column.sort == "labels" for column in table.columns])
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), is_labels),
        (make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler()), ~is_labels),
    ).fit(train.T)
    return lambda cells: encoder.transform(cells.T)


def swap_cells(cells, rng):
    """The first records with one cell each swapped for another record's different value, and its column."""
    swapped, columns = cells[:, :SWAPS].copy(), []
    for record in swapped.T:
        column, donor = rng.integers(cells.shape)
        while np.array_equal(record[column], cells[column, donor], equal_nan=True):
            column, donor = rng.integers(cells.shape)
        record[column] = cells[column, donor]
        columns.append(column)
    return swapped, np.array(columns)


def judge_swaps(model, train, test):
    """Swapped records against the held-out records that were left alone."""
    swapped, columns = swap_cells(test, np.random.default_rng(0))
    cells, label = np.hstack([swapped, test[:, SWAPS:]]), np.arange(test.shape[1]) < SWAPS
    encode, scores = peer_encoder(model.table, train), model.score_cells(cells)
    ranked = [scores.risk, *(peer(encode(cells)) for peer in fit_peers(encode(train)).values())]
    flagged = scores.p_value[:SWAPS] <= 0.05
    reasons = model.score_cells(swapped[:, flagged], explain=True).reasons
    named = [
        model.table.names[column] in [reason["column"] for reason in own[:2]]
        for column, own in zip(columns[flagged], reasons, strict=True)
    ]
    return [
        *(f"{100 * roc_auc_score(label, s):.1f}" for s in ranked),
        f"{flagged.mean():.1%}",
        f"{np.mean(named):.1%}",
    ]


def sampling_range(alpha, calibration_rows, test_rows):
    """Where an exact conformal test's flagged share falls 95% of the time. Both samples add error."""
    rank = alpha * (calibration_rows + 1)
    low, high = betabinom.interval(0.95, test_rows, rank, calibration_rows + 1 - rank)
    return f"{low / test_rows:.4f} to {high / test_rows:.4f}"


def flagged_shares(model, test):
    """For each alpha: complete records, a random half of each record, and the same half of every record."""
    rng = np.random.default_rng(0)
    half = np.broadcast_to(np.arange(len(test))[:, None] < len(test) // 2, test.shape)
    masks = [False, rng.permuted(half, axis=0), *(rng.permutation(half) for _ in range(FIXED_MASKS))]
    p_values = np.array([model.score_cells(np.where(mask, OMITTED, test)).p_value for mask in masks])
    for alpha in ALPHAS:
        complete, random, *fixed = (p_values <= alpha).mean(axis=1)
        expected = sampling_range(alpha, HELD_OUT_SHARE * model.card.rows, test.shape[1])
        spread = f"{np.median(fixed):.4f} ({min(fixed):.4f} to {max(fixed):.4f})"
        yield alpha, expected, f"{complete:.4f}", f"{random:.4f}", spread


def judge_tables():
    swaps, shares = [], []
    for name in TABLES:
        frames = split_table(name)
        model = fit(frames[0])
        train, test = map(model.parse, frames)
        swaps.append([name, *judge_swaps(model, train, test)])
        shares += [[name, *row] for row in flagged_shares(model, test)]
    header = [
        "table",
        "AUROC Densor",
        "AUROC kNN",
        "AUROC forest",
        "recall at 0.05",
        "in the top two reasons",
    ]
    show(f"One cell swapped in {SWAPS:,} held-out records", header, swaps)
    header = ["table", "alpha", "sampling range", "complete", "random half", f"{FIXED_MASKS} fixed halves"]
    show("Share of clean held-out records flagged", header, shares)


def time_scoring():
    """Everyone starts from parsed rows, and the peers from rows that are already encoded."""
    frames = split_table("adult_train")
    model = fit(frames[0])
    model.warm()
    train, test = map(model.parse, frames)
    encode = peer_encoder(model.table, train)
    peers, rows = fit_peers(encode(train)), []
    for cells in (test, test[:, :1].copy()):
        matrix = encode(cells)
        calls = {
            "Densor": lambda cells=cells: model.score_cells(cells),
            "Densor's likelihood alone": lambda cells=cells: model.likelihood.log_prob(cells),
            **{name: lambda peer=peer, matrix=matrix: peer(matrix) for name, peer in peers.items()},
        }
        times = interleave(calls)
        for name, seconds in times.items():
            microseconds = 1e6 * statistics.median(seconds) / len(matrix)
            rows.append([len(matrix), name, f"{microseconds:.1f}", ratio(seconds, times["Densor"])])
    show("Scoring adult", ["rows", "scorer", "microseconds a row", "time against Densor"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument(
        "--most-values", type=float, default=math.inf, help="skip sets with more training values"
    )
    arguments = parser.parse_args()
    for part in arguments.parts:
        if part == "tables":
            judge_tables()
        elif part == "speed":
            time_scoring()
        else:
            rank_sets(part == "contaminated", arguments.most_values)


if __name__ == "__main__":
    main()
