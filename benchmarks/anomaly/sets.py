"""The ADBench sets: without labels, and with them."""

from collections import defaultdict

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.preprocessing import StandardScaler

from benchmarks.anomaly.data import CONTAMINATION, HALVES, SETS, split_set
from benchmarks.anomaly.peers import CLASSIFIERS, DETECTORS, Detectors, classifier_scores
from benchmarks.common import show

LABELS = (5, 20, "all")
"""The last is half of a set's anomalies, and the rest are tested."""
PROBABILITY_EDGES = np.array([0.01, 0.1, 0.3, 0.5, 0.7, 0.9])


def fitted(fits, name, contaminated):
    split = split_set(name, contaminated)
    return split, fits(f"{name}-{'contaminated' if contaminated else 'clean'}", split.train)


def auroc(label, score):
    return 100 * roc_auc_score(label, score)


def precision(label, score):
    return 100 * average_precision_score(label, score)


def _means(results):
    for title, names in {**{f"{half} half": names for half, names in HALVES.items()}, "all": SETS}.items():
        if found := [results[name] for name in names if name in results]:
            yield f"{title} ({len(found)})", np.mean(found, axis=0)


def _show(title, header, results):
    rows = [*results.items(), *_means(results)]
    show(title, ["set", *header], ([name, *(f"{figure:.2f}" for figure in row)] for name, row in rows))


def unlabelled(fits, names):
    clean, new, trained, flagged = {}, {}, {}, {}
    for name in names:
        for contaminated in (False, True):
            split, fit = fitted(fits, name, contaminated)
            model, scaler = fit.model(), StandardScaler().fit(split.train)
            peers, risk = Detectors(scaler.transform(split.train)), model.score(split.test)["risk"]
            ranked = [risk, *peers.scores(scaler.transform(split.test))]
            figures = [metric(split.test_label, score) for metric in (auroc, precision) for score in ranked]
            (new if contaminated else clean)[name] = figures
        own = model.score(split.train)["risk"]
        trained[name] = [precision(split.train_label, score) for score in (own, *peers.scores())]
        normal = own[~split.train_label], risk[~split.test_label]
        flagged[name] = [100 * np.mean(10**-risks <= 0.1) for risks in normal]
    scorers = ("Densor", *DETECTORS)
    header = [f"{metric} {scorer}" for metric in ("AUROC", "AP") for scorer in scorers]
    _show("Clean training rows", header, clean)
    _show(f"{CONTAMINATION:.0%} anomalies in training: new rows", header, new)
    _show("The same: average precision on the trained rows", scorers, trained)
    _show("The same: percent of normal rows flagged at alpha 0.1", ["trained", "new"], flagged)


def labelled(fits, names):
    results, bins = defaultdict(dict), defaultdict(float)
    for name in names:
        split, fit = fitted(fits, name, contaminated=False)
        anomalies = np.flatnonzero(split.test_label)
        for labels in LABELS:
            count = len(anomalies) // 2 if labels == "all" else labels
            if 2 * count > len(anomalies):
                continue
            chosen = np.random.default_rng(0).permutation(anomalies)[:count]
            results[labels][name], own_bins = _with_labels(split, fit, chosen)
            bins[labels] += np.array(own_bins)
    header = [f"{metric} {scorer}" for metric in ("AUROC", "AP") for scorer in ("Densor", *CLASSIFIERS)]
    for labels, own in results.items():
        _show(f"{labels} labelled anomalies", [*header, "calibration error, %"], own)
    show(
        "Mean probability, and the share that are anomalies, pooled over the sets",
        ["labels", *(f"from {edge}" for edge in (0, *PROBABILITY_EDGES))],
        ([labels, *(f"{p / n:.3f}, {a / n:.3f}" for n, p, a in sums.T)] for labels, sums in bins.items()),
    )


def _with_labels(split, fit, rows):
    test, label = np.delete(split.test, rows, axis=0), np.delete(split.test_label, rows)
    train = np.vstack([split.train, split.test[rows]])
    is_labelled = np.arange(len(train)) >= len(split.train)
    scored = fit.model(split.test[rows]).score(test)
    ranked = [scored["risk"], *classifier_scores(train, is_labelled, test)]
    # The test rows are weighted to the training data's rate. Each set counts by its labels when pooled.
    weight = np.where(label, len(rows) / label.sum(), len(split.train) / (~label).sum())
    place = PROBABILITY_EDGES.searchsorted(scored["probability"])
    bins = [
        np.bincount(place, weight * x, len(PROBABILITY_EDGES) + 1) for x in (1, scored["probability"], label)
    ]
    error = 100 * np.abs(bins[1] - bins[2]).sum() / weight.sum()
    return [*(metric(label, score) for metric in (auroc, precision) for score in ranked), error], bins
