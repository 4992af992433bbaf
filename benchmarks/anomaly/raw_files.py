"""Files with their anomalies still in them: network attacks, card fraud, and absurd values."""

import time

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score

from benchmarks.anomaly.data import absurd_changes, card_payments, nsl_kdd
from benchmarks.anomaly.peers import CLASSIFIERS, DETECTORS, Detectors, classifier_scores, encoder
from benchmarks.common import show

TOP = 50
COMPROMISED_TERMINAL = 2


def _precision(label, score):
    return f"{average_precision_score(label, score):.3f}"


def attacks(fits):
    (train, is_attack), (test, label) = nsl_kdd("train"), nsl_kdd("test")
    model = fits("nsl_kdd", train).model()
    encode = encoder(model.table, model.parse(train))
    known, new = (encode(model.parse(frame)) for frame in (train, test))
    peers, names = Detectors(known), ("Densor", *DETECTORS)
    own = zip(names, [model.score(train)["risk"], *peers.scores()], strict=True)
    later = [model.score(test)["risk"], *peers.scores(new)]
    rows = [
        [
            name,
            _in_top(is_attack, first),
            _precision(is_attack, first),
            _in_top(label, second),
            _precision(label, second),
        ]
        for (name, first), second in zip(own, later, strict=True)
    ]
    labelled = fits("nsl_kdd-normal", train.filter(~is_attack)).model(train.filter(is_attack))
    scores = [labelled.score(test)["risk"], *classifier_scores(known, is_attack, new)]
    for name, score in zip(("Densor", *CLASSIFIERS), scores, strict=True):
        rows.append([f"{name}, with labels", "", "", _in_top(label, score), _precision(label, score)])
    header = [
        f"{file} file: {what}"
        for file in ("training", "test")
        for what in (f"attacks in the top {TOP}", "AP")
    ]
    show("NSL-KDD", ["scorer", *header], rows)


def _in_top(label, score):
    return label[np.argsort(-np.asarray(score), kind="stable")[:TOP]].sum()


def card_fraud(fits):
    train, test = card_payments()
    shown = test.filter(pl.col("scenario") != COMPROMISED_TERMINAL)
    no_labels = pl.exclude("is_fraud", "scenario", "^known.*$")
    model = fits("cards", train.select(no_labels)).model()
    likelihood, cells = model.likelihood, model.parse(shown.select(no_labels))
    amount = -likelihood.by_column(likelihood.terms(model.table.encode(cells)))[model.table.index("amount")]
    rows = [
        ["Densor", "no", "in the amount", _precision(shown["is_fraud"], model.score_cells(cells).risk)],
        ["-log p(amount | the rest)", "no", "in the amount", _precision(shown["is_fraud"], amount)],
    ]
    known, new = (frame.drop("is_fraud", "scenario") for frame in (train, test))
    fit, start = fits("cards-normal", known.filter(train["is_fraud"] == 0)), time.process_time()
    model = fit.model(known.filter(train["is_fraud"] == 1))
    name = f"Densor (its detector took {time.process_time() - start:.0f} s of CPU)"
    matrices = [
        frame.with_columns(pl.col("time").dt.hour()).fill_null(-1).to_numpy() for frame in (known, new)
    ]
    scores = [model.score(new)["risk"], *classifier_scores(matrices[0], train["is_fraud"], matrices[1])]
    for scorer, score in zip((name, *CLASSIFIERS), scores, strict=True):
        rows.append([scorer, "yes", "all", _precision(test["is_fraud"], score)])
    show("Card payments, with summaries of history as columns", ["scorer", "labels", "frauds", "AP"], rows)


def absurd_values(fits):
    rows = []
    for name, real, changes in absurd_changes():
        model = fits(name, real).model()
        rows += [_judged(title, model, real, frame) for title, frame in changes.items()]
    header = ["change", "records", "flagged at 0.01", "real rows above: median", "most"]
    show("Absurd values", header, rows)


def _judged(title, model, real, changed):
    scores, real_risks = model.score(changed), model.score(real)["risk"].sort().to_numpy()
    above = len(real_risks) - real_risks.searchsorted(scores["risk"])
    return [title, changed.height, f"{scores['anomaly'].mean():.0%}", f"{np.median(above):.0f}", above.max()]
