"""Mixed tables: one wrong cell and its reasons, and false alarms with columns omitted."""

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.anomaly.data import split_table
from benchmarks.anomaly.peers import DETECTORS, Detectors, encoder
from benchmarks.common import show
from densor.queries.typical import typical_values
from densor.schemas.layout import OMITTED

TABLES = ("adult_train", "shoppers", "nyc_taxis", "payments")
ALPHAS = (0.05, 0.01)
SWAPS, SEARCHED = 1000, 100
RANDOM_PATTERNS = 20


def wrong_cells(fits):
    rows = []
    for name in TABLES:
        frames = split_table(name)
        model = fits(name, frames[0]).model()
        rows.append([name, *_judge_swaps(model, *map(model.parse, frames))])
    header = ["table", *(f"AUROC {scorer}" for scorer in ("Densor", *DETECTORS)), "flagged at 0.05"]
    header += ["swapped column in the top two", "first reason within 0.1 of the best change"]
    show(f"One cell swapped in {SWAPS:,} new records", header, rows)


def with_swaps(cells):
    """In each of the first records, one cell is swapped for another record's different value.

    Returns all the records, which of them were changed, and the columns.
    """
    swapped, columns, rng = cells.copy(), [], np.random.default_rng(0)
    for record in swapped.T[:SWAPS]:
        column, donor = rng.integers(cells.shape)
        while np.array_equal(record[column], cells[column, donor], equal_nan=True):
            column, donor = rng.integers(cells.shape)
        record[column] = cells[column, donor]
        columns.append(column)
    return swapped, np.arange(cells.shape[1]) < SWAPS, np.array(columns)


def _judge_swaps(model, train, test):
    cells, label, columns = with_swaps(test)
    swapped = cells[:, label]
    encode, scores = encoder(model.table, train), model.score_cells(cells)
    ranked = [scores.risk, *Detectors(encode(train)).scores(encode(cells))]
    flagged = scores.p_value[:SWAPS] <= 0.05
    reasons = model.score_cells(swapped[:, flagged], explain=True).reasons
    named = [
        model.table.names[column] in [reason["column"] for reason in own[:2]]
        for column, own in zip(columns[flagged], reasons, strict=True)
    ]
    first = np.array([own[0]["surprise"] / np.log(10) if own else 0 for own in reasons[:SEARCHED]])
    is_best = first >= _best_fall(model, swapped[:, flagged][:, :SEARCHED]) - 0.1
    aurocs = (f"{100 * roc_auc_score(label, score):.1f}" for score in ranked)
    return [*aurocs, *(f"{np.mean(share):.1%}" for share in (flagged, named, is_best))]


def _best_fall(model, cells):
    """The most that risk falls when any one column takes its typical value."""
    risks = []
    for column in range(len(cells)):
        changed = cells.copy()
        changed[column] = typical_values(model.likelihood, cells, column)
        risks.append(model.score_cells(changed).risk)
    return model.score_cells(cells).risk - np.min(risks, axis=0)


def _patterns(columns, rng):
    """Each column omitted alone, each kept alone, and some of every size between."""
    alone = np.eye(columns, dtype=bool)
    sizes = np.linspace(2, columns - 2, RANDOM_PATTERNS).round()
    return [*alone, *~alone, *(rng.permutation(np.arange(columns) < size) for size in sizes)]


def _p_values(model, cells):
    """Those of `score_cells`, without its `log_prob`, which is slow where a formula's inputs are omitted."""
    encoded = model.table.encode(cells)
    return model.detector.assess(cells, encoded, model.likelihood.marginal(encoded)[0]).p_value


def false_alarms(fits):
    rows, rng = [], np.random.default_rng(0)
    for name in TABLES:
        train, test = split_table(name)
        model = fits(name, train).model()
        cells = model.parse(test)
        masks = [False, *(omitted[:, None] for omitted in _patterns(len(cells), rng))]
        p_values = np.array([_p_values(model, np.where(mask, OMITTED, cells)) for mask in masks])
        for alpha in ALPHAS:
            complete, *fixed = 100 * (p_values <= alpha).mean(axis=1)
            figures = (f"{figure:.2f}" for figure in (complete, np.median(fixed), max(fixed)))
            rows.append([name, cells.shape[1], len(fixed), alpha, *figures])
    header = ["table", "rows", "patterns", "alpha", "complete", "median pattern", "worst pattern"]
    show("Percent of new normal records flagged", header, rows)
