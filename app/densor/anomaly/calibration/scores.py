"""From a record's signals to one score."""

from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from densor.anomaly.calibration.curve import Curve
from densor.anomaly.scorer import Named
from densor.schemas.layout import Floats


class Weighting(NamedTuple):
    """A signal's evidence is weight * max(lead + excess, 0), with the corner rounded so that rows do not tie.

    Excess is how far the signal lies past a quantile of held-out rows, in units of their mean excess over it.
    Unlike a rank, that keeps strong evidence strong, while a signal with a long tail earns less for it.
    """

    quantile: float
    lead: float
    weight: float
    unit: float | None = None
    """In place of the mean excess, for a signal that normal rows hardly show."""


# These, and the other figures in this file, were chosen on the benchmark's design half.
WEIGHTINGS = {
    # With a lead of log(10), excess is -log of the p-value under an exponential tail.
    "mismatch": Weighting(0.9, 2.3, 0.75),
    "extremity": Weighting(0.9, 2.3, 0.3),
    # From the median, so that anomalies among the held-out rows stretch the unit little.
    "isolation": Weighting(0.5, -0.75, 1.0),
    "distance": Weighting(0.9, 0.0, 1.5),
    "novelty": Weighting(0.99, 0.0, 0.6, unit=1.0),
}
SMALLEST_UNIT = 0.02
"""Keeps rounding from counting where all normal rows are alike."""
LEAST_TRUST = 0.35
"""What is left of the weight of mismatch if the density has learned its training rows by heart."""
FREE_ISOLATION, LABEL_ISOLATION = 2.0, 3.0
"""Isolation's evidence is at most the first, plus the second for each label by which a record differs from
its group. Groups seldom mix labels, so one rare label would else outrank an absurd value."""
FIRST_SIGHTINGS = 1000
"""With fewer rows for each column, new rows show something unseen by chance, and novelty counts for less."""

NUDGE = 0.15
"""With labels, the risk without them adds this share of itself to that from resemblance."""
GUARD_DISCOUNT, GUARD_TOP = 1.0, 2.3
"""It can also stand in for it, less the discount and up to a little past alpha 0.01. So a kind of anomaly
that no label showed is flagged, but after the clear cases of the known kinds."""
KNOTS = 24


class Labelled(BaseModel):
    """The score with labels is max(resemblance, guard) + nudge. The last two take the score without."""

    resemblance: Curve
    guard: Curve
    nudge: Curve

    @classmethod
    def fit(cls, resemblance: Floats, unlabelled: Floats) -> "Labelled":
        # Curves that followed the highest few rows would flatter those rows, and so spoil the final ranks.
        tail_rank = int(len(resemblance) ** 0.5)
        ranks = Curve.of_ranks(unlabelled, KNOTS, tail_rank)
        scores = np.union1d(ranks.x, ranks.x[-2] + np.geomspace(0.1, 1e9, 4 * KNOTS))
        risk = ranks(scores)
        return cls(
            resemblance=Curve.of_ranks(resemblance, KNOTS, tail_rank),
            guard=Curve(x=scores, y=_levelled(risk - GUARD_DISCOUNT, GUARD_TOP)),
            nudge=Curve(x=scores, y=NUDGE * _levelled(risk, 3)),
        )

    def __call__(self, resemblance: Floats, unlabelled: Floats) -> Floats:
        return np.maximum(self.resemblance(resemblance), self.guard(unlabelled)) + self.nudge(unlabelled)


class Combination(BaseModel):
    """The Euclidean norm of the signals' evidence: one strong signal is enough, and weaker ones add up."""

    evidence: dict[str, Curve]
    labelled: Labelled | None = None

    @classmethod
    def fit(
        cls, held_out: Named, fairness: float, label_cost: float, rows_per_column: float
    ) -> "Combination":
        weightings = {name: weighting for name, weighting in WEIGHTINGS.items() if name in held_out}
        mismatch, novelty = weightings["mismatch"], weightings["novelty"]
        trust = LEAST_TRUST + (1 - LEAST_TRUST) * fairness
        weightings["mismatch"] = mismatch._replace(weight=trust * mismatch.weight)
        weightings["novelty"] = novelty._replace(
            lead=np.log(np.clip(rows_per_column, 1, FIRST_SIGHTINGS) / FIRST_SIGHTINGS)
        )
        evidence = {name: _evidence(held_out[name], weighting) for name, weighting in weightings.items()}
        if label_cost:
            evidence["isolation"] = _capped(
                evidence["isolation"], np.median(held_out["isolation"]), label_cost
            )
        return cls(evidence=evidence).balanced_on(held_out)

    def balanced_on(self, normal: Named) -> "Combination":
        """With labels, resemblance and the other signals each count by their rank among these rows."""
        if "resemblance" not in normal:
            return self
        unlabelled = Combination(evidence=self.evidence)(normal)
        return Combination(evidence=self.evidence, labelled=Labelled.fit(normal["resemblance"], unlabelled))

    def __call__(self, signals: Named) -> Floats:
        norm: Floats = np.hypot.reduce([curve(signals[name]) for name, curve in self.evidence.items()])
        return self.labelled(signals["resemblance"], norm) if self.labelled else norm


def fairness(trained: Floats, held_out: Floats) -> float:
    """1 if trained rows reach a signal's top fifth as often as held-out rows do, and 0 if they never do."""
    return min(5 * float(np.mean(trained >= np.quantile(held_out, 0.8))), 1.0)


def _evidence(held_out: Floats, weighting: Weighting) -> Curve:
    start = np.quantile(held_out, weighting.quantile)
    mean_excess = np.maximum(held_out - start, 0).mean() / (1 - weighting.quantile)
    unit = weighting.unit or max(mean_excess, SMALLEST_UNIT)
    steps = np.linspace(-4, 2, KNOTS + 1)
    rounded = np.logaddexp(0, 4 * steps) / 4
    return Curve.rising_on(
        start + (steps - weighting.lead) * unit, weighting.weight * rounded, weighting.weight / unit
    )


def _capped(isolation: Curve, usual: np.floating, label_cost: float) -> Curve:
    x = np.union1d(isolation.x, np.sqrt(usual**2 + label_cost * np.geomspace(0.01, 1e4, 2 * KNOTS)))
    labels = np.maximum(x**2 - usual**2, 0) / label_cost
    return Curve(x=x, y=np.minimum(isolation(x), FREE_ISOLATION + LABEL_ISOLATION * labels))


def _levelled(values: Floats, top: float) -> Floats:
    """Past `top` they keep their order, and hardly rise."""
    return np.minimum(values, top) + np.log1p(np.maximum(values - top, 0)) / 5
