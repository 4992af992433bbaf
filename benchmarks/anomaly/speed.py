"""Everyone starts from parsed rows, and the peers from rows that are already encoded."""

import statistics
import time

import numpy as np
from sklearn.neighbors import NearestNeighbors

from benchmarks.anomaly.data import split_table
from benchmarks.anomaly.peers import Detectors, encoder
from benchmarks.common import interleave, ratio, show
from densor.model import Model
from densor.schemas.layout import OMITTED

LABELS, EXPLAINED, PATTERNS = 200, 200, 1000


def _served(model):
    model = Model.restore(*model.dump(), "cpu")
    model.warm()
    model.detector.warm()
    return model


def scoring(fits):
    frames = split_table("adult_train")
    fit = fits("adult_train", frames[0])
    # What the labels say does not change the work.
    model, labelled = _served(fit.model()), _served(fit.model(frames[1][:LABELS]))
    train, test = map(model.parse, frames)
    encode, rows = encoder(model.table, train), []
    forest, neighbours = Detectors(encode(train)).forest, NearestNeighbors(n_jobs=-1).fit(encode(train))
    for cells in (test, test[:, :1].copy()):
        matrix = encode(cells)
        calls = {
            "Densor": lambda cells=cells: model.score_cells(cells),
            "Densor with labels": lambda cells=cells: labelled.score_cells(cells),
            "Densor's likelihood alone": lambda cells=cells: model.likelihood.log_prob(cells),
            "kNN": lambda matrix=matrix: neighbours.kneighbors(matrix),
            "Isolation Forest": lambda matrix=matrix: forest.score_samples(matrix),
        }
        times = interleave(calls)
        for name, seconds in times.items():
            microseconds = 1e6 * statistics.median(seconds) / len(matrix)
            rows.append([len(matrix), name, f"{microseconds:.1f}", ratio(seconds, times["Densor"])])
    show("Scoring adult", ["rows", "scorer", "microseconds a row", "time against Densor"], rows)
    show("Other work on adult", ["work", "microseconds a row"], _other_work(model, test))


def _other_work(model, test):
    unusual = test[:, np.argsort(-model.score_cells(test).risk)[:EXPLAINED]]
    lacking = np.vstack([np.full_like(test[:1], OMITTED), test[1:]])
    calls = {
        f"reasons for {EXPLAINED} unusual records": (unusual, True),
        "reasons for one of them": (unusual[:, :1], True),
        f"reasons for {EXPLAINED} records at random": (test[:, :EXPLAINED], True),
        "a known pattern of omitted columns": (lacking, False),
        "one such record": (lacking[:, :1], False),
    }
    for name, (cells, explain) in calls.items():
        [seconds] = interleave(
            {name: lambda cells=cells, explain=explain: model.score_cells(cells, explain)}
        ).values()
        yield name, f"{1e6 * statistics.median(seconds) / cells.shape[1]:.0f}"
    omitted = np.random.default_rng(0).random((len(test), PATTERNS)) < 0.5
    omitted[0] = False
    start = time.perf_counter()
    model.score_cells(np.where(omitted, OMITTED, test[:, :PATTERNS]))
    yield (
        f"{PATTERNS:,} records, each with a new pattern",
        f"{1e6 * (time.perf_counter() - start) / PATTERNS:.0f}",
    )
