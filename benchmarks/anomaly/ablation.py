"""The detector with each of its parts taken out, on the same networks."""

from collections import defaultdict
from contextlib import nullcontext
from unittest import mock

import numpy as np

from benchmarks.anomaly.data import HALVES, absurd_changes, nsl_kdd, split_table
from benchmarks.anomaly.sets import auroc, fitted, precision
from benchmarks.anomaly.tables import TABLES, with_swaps
from benchmarks.common import show
from densor.anomaly.calibration import scores
from densor.anomaly.scorer import Scorer
from densor.anomaly.signals import measures, prototypes, ranges


def _without(name):
    return mock.patch.dict(scores.WEIGHTINGS, {name: scores.WEIGHTINGS[name]._replace(weight=0)})


CHANGES = {
    "the default": nullcontext,
    **{f"no {name}": lambda name=name: _without(name) for name in scores.WEIGHTINGS},
    "no trimming": lambda: mock.patch.object(prototypes, "TRIMMED_SHARE", 0),
    "no cap on isolation": lambda: mock.patch.object(measures.Signals, "label_cost", return_value=0),
    "full trust in the density": lambda: mock.patch.object(scores, "LEAST_TRUST", 1),
    "nothing added out of range": lambda: mock.patch.object(ranges.OutOfRange, "risk", return_value=0),
}


def ablation(fits, names):
    results = defaultdict(list)
    for title, figures in _figures(fits, names):
        results[title].append(figures)
    means = np.array([np.mean(figures, axis=0) for figures in results.values()]).T
    rows = ([change, *(f"{mean:.1f}" for mean in row)] for change, row in zip(CHANGES, means, strict=True))
    show("Ablation", ["detector", *results], rows)


def _figures(fits, names):
    for half, members in HALVES.items():
        for name in (name for name in members if name in names):
            split, fit = fitted(fits, name, contaminated=False)
            yield f"{half} half: clean AUROC", _judged(fit, auroc, split.test_label, split.test)
            split, fit = fitted(fits, name, contaminated=True)
            yield f"{half} half: contaminated AP", _judged(fit, precision, split.test_label, split.test)
    train, is_attack = nsl_kdd("train")
    yield "NSL-KDD: AP", _judged(fits("nsl_kdd", train), precision, is_attack, train)
    for name in TABLES:
        train, test = split_table(name)
        fit = fits(name, train)
        cells, label, _ = with_swaps(fit.table.parse(test))
        yield "one wrong cell: AUROC", [auroc(label, risk) for risk in _risks(fit, cells)]
    for name, real, changes in absurd_changes():
        fit = fits(name, real)
        parts = [fit.table.parse(frame) for frame in (real, *changes.values())]
        cells = np.hstack(parts)
        label = np.arange(cells.shape[1]) >= real.height
        yield "absurd values: AP", [precision(label, risk) for risk in _risks(fit, cells)]


def _judged(fit, metric, label, rows):
    return [metric(label, risk) for risk in _risks(fit, fit.table.parse(rows))]


def _risks(fit, cells):
    """Of complete records, under each change. Signals that a change leaves alone are worked out once."""
    scorer_of = _remembered(Scorer.fit, lambda fold: (id(fold), prototypes.TRIMMED_SHARE))
    signals_of = _remembered(Scorer.of_cells, lambda scorer, rows: (id(scorer), hash(rows.tobytes())))
    with mock.patch.object(Scorer, "fit", scorer_of), mock.patch.object(Scorer, "of_cells", signals_of):
        risks = []
        for change in CHANGES.values():
            with change():
                detector = fit.model().detector
                risks.append(detector.complete_risk(cells, detector.scorer.of_cells(cells)))
    return risks


def _remembered(function, key_of):
    known = {}

    def call(*arguments):
        if (key := key_of(*arguments)) not in known:
            known[key] = function(*arguments)
        return known[key]

    return call
