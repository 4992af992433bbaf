"""Learns from labels, and scores every row with a classifier that has not seen it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from densor.anomaly.labels.boosting import boost
from densor.anomaly.labels.classifier import Classifier, features
from densor.anomaly.rows import Fold, KnownAnomalies, Persons, persons
from densor.anomaly.scorer import Scorer
from densor.engine.program import Array, EagerProgram
from densor.engine.runner import CPU
from densor.schemas.errors import InputError
from densor.schemas.layout import Cells, Floats, Mask
from densor.tables.columns.base import PRIVACY_FLOOR
from densor.tables.splits import FOLDS

FEWEST_ANOMALIES = 3
"""With fewer, a classifier that leaves one out to be scored would have too little to learn from."""
MOST_CELLS = 1 << 21
"""Of normal rows, and of anomalies."""
ENOUGH_SCORED = 1000
"""So many held-out anomalies fix the probability, and further folds are skipped."""
MOST_CLASSES = 32
FAIR, MANY_ANOMALIES = 0.85, 100
"""A density that flatters its training rows makes every anomaly mismatch, and many labels would learn to rely
on that. Its signal is then a feature only for few labels, and each variable's never."""
IGNORED = 1e30


class Learned(NamedTuple):
    classifier: Classifier
    held_out: Floats
    """The resemblance of the folds' held-out rows."""
    anomalies: Cells
    of_anomalies: Floats


class _Examples(NamedTuple):
    inputs: list[Array]
    people: Persons

    def take(self, rows: Mask) -> "_Examples":
        return _Examples([array[:, rows] for array in self.inputs], self.people[rows])


def check_enough(count: int) -> None:
    if count < FEWEST_ANOMALIES:
        raise InputError(
            f"learning from labels needs at least {FEWEST_ANOMALIES} labelled anomalies, got {count}; "
            "train without --label, or only keep them out of training with --normal",
            ("label",),
        )


def learn(
    final: Fold,
    scorer: Scorer,
    folds: Sequence[tuple[Fold, Scorer]],
    known: KnownAnomalies,
    fairness: float,
    seed: int,
) -> Learned:
    rng, most = np.random.default_rng(seed), MOST_CELLS // len(final.train)
    chosen = rng.permutation(known.cells.shape[1])[:most]
    cells, people = known.cells[:, chosen], persons(known.people, known.cells.shape[1])[chosen]
    anomaly_fold = _folds_of(people if known.incidents is None else known.incidents[chosen])
    if is_cross_fitted := len(folds) > 1:
        rows, scorers = np.hstack([fold.held_out for fold, _ in folds]), [own for _, own in folds]
        normal_fold = np.repeat(range(len(folds)), [fold.held_out.shape[1] for fold, _ in folds])
        normal = _Examples(_cross_fitted(rows, normal_fold, scorers, scorer), _people_of(rows, final))
        anomalies = _Examples(_cross_fitted(cells, anomaly_fold, scorers, scorer), people)
    else:
        rows = final.train[:, :most]
        normal_fold = np.full(rows.shape[1], -1)
        normal = _Examples(scorer.classifier_inputs(rows), persons(final.people, rows.shape[1]))
        anomalies = _Examples(scorer.classifier_inputs(cells), people)
    fixed = _further_classes(anomalies, scorer), _standard(normal, scorer, fairness, len(people))
    of_normal, of_anomalies = np.empty(len(normal_fold)), np.full(len(people), np.nan)
    for fold in range(FOLDS):
        is_left_out = anomaly_fold == fold
        if is_cross_fitted or (is_left_out.any() and np.isfinite(of_anomalies).sum() < ENOUGH_SCORED):
            member = _fit(fixed, normal.take(normal_fold != fold), anomalies.take(~is_left_out), rng)
            of_normal[normal_fold == fold] = _resemblance(member, normal.take(normal_fold == fold).inputs)
            of_anomalies[is_left_out] = _resemblance(member, anomalies.take(is_left_out).inputs)
    classifier, scored = _fit(fixed, normal, anomalies, rng), np.isfinite(of_anomalies)
    if not is_cross_fitted:
        of_normal = _resemblance(classifier, scorer.classifier_inputs(final.held_out))
    return Learned(classifier, of_normal, cells[:, scored], of_anomalies[scored])


def _cross_fitted(cells: Cells, fold_of: Array, scorers: Sequence[Scorer], final: Scorer) -> list[Array]:
    """Inputs with the signals of each row's own fold. Anomalies are dealt out among the folds too, or the
    classifier would learn to tell the densities apart."""
    state, signals, points, mismatch = final.classifier_inputs(cells)
    for fold, scorer in enumerate(scorers):
        rows = fold_of == fold
        _, signals[:, rows], _, mismatch[:, rows] = scorer.classifier_inputs(cells[:, rows])
    return [state, signals, points, mismatch]


def _people_of(cells: Cells, final: Fold) -> Persons:
    """Finds held-out rows among the rows of a final density that has seen them all."""
    if final.people is None:
        return np.arange(cells.shape[1])
    person_of = {row.tobytes(): person for row, person in zip(final.train.T, final.people, strict=True)}
    return np.array([person_of.get(row.tobytes(), -1) for row in cells.T])


def _folds_of(people: Persons) -> Persons:
    """One person's anomalies stay together, unless too few people have any."""
    firsts, order = np.unique(people, return_inverse=True)
    return (order if len(firsts) >= FEWEST_ANOMALIES else np.arange(len(people))) % FOLDS


def _further_classes(anomalies: _Examples, scorer: Scorer) -> Array:
    """Variables and classes that many anomalies share and the points leave out, such as a rare merchant."""
    state = anomalies.inputs[0]
    # The points already hold the value of a summary of history.
    table = scorer.likelihood.table
    is_own = np.array([[not (v.calendar or table.columns[v.column].summary)] for v in table.layout])
    variables, rows = ((state > 0) & is_own).nonzero()
    triples = np.unique([variables, state[variables, rows], anomalies.people[rows]], axis=1)
    pairs, people = np.unique(triples[:2], axis=1, return_counts=True)
    known = set(zip(*scorer.signals.points.classes.tolist(), strict=True))
    is_new = np.array([pair not in known for pair in zip(*pairs.tolist(), strict=True)], bool)
    order = np.argsort(-people, kind="stable")
    return pairs[:, order[(is_new & (people >= PRIVACY_FLOOR))[order]][:MOST_CLASSES]].astype(np.int64)


def _standard(normal: _Examples, scorer: Scorer, fairness: float, anomalies: int) -> Array:
    """The usual value and the unit of each signal, and of each variable's mismatch."""
    _, signals, _, mismatch = normal.inputs
    values = np.vstack([signals, mismatch])
    usual = np.median(values, axis=1, keepdims=True)
    unit = np.maximum(2 * np.maximum(values - usual, 0).mean(axis=1, keepdims=True), 0.5)
    if fairness < FAIR:
        unit[len(signals) :] = IGNORED
        if anomalies >= MANY_ANOMALIES:
            unit[scorer.signals.names.index("mismatch")] = IGNORED
    return np.stack([usual, unit])


def _fit(
    fixed: Sequence[Array], normal: _Examples, anomalies: _Examples, rng: np.random.Generator
) -> Classifier:
    tensors = [torch.tensor(array) for array in fixed]
    inputs = [torch.tensor(np.hstack(pair)) for pair in zip(normal.inputs, anomalies.inputs, strict=True)]
    people = np.concatenate([normal.people, anomalies.people])
    is_anomaly = np.arange(len(people)) >= len(normal.people)
    boosted = boost(features(*tensors, *inputs).numpy(), is_anomaly, people, rng)
    return Classifier(*tensors, *map(torch.tensor, boosted))


def _resemblance(classifier: Classifier, inputs: list[Array]) -> Floats:
    if not inputs[0].shape[1]:
        return np.empty(0)
    [[values]] = EagerProgram(classifier, [x[:, [0, 0]] for x in inputs], 4096, CPU, torch.float32)(*inputs)
    return np.asarray(values, float)
