"""What turns a trained density into a model: calibration, and the figures on its card."""

import math
from dataclasses import replace

import numpy as np

from densor.anomaly import Detector, Fold, KnownAnomalies
from densor.evaluation.baseline import mean_gain
from densor.evaluation.copying import nearer_training
from densor.model import Model
from densor.queries import sample
from densor.queries.likelihood import Likelihood
from densor.schemas.card import Card
from densor.schemas.layout import Cells
from densor.schemas.options import Architecture, TrainOptions
from densor.tables.output import Origin

MOST_DRAWS = 2000
DRAWN_CELLS = 64_000


def calibrated(
    final: Fold,
    folds: list[Fold],
    options: TrainOptions,
    architecture: Architecture,
    anomalies: KnownAnomalies | None = None,
) -> Model:
    """`final` has the model's density. Each fold's own has not seen that fold's held-out rows."""
    likelihood, rng = final.likelihood, np.random.default_rng(options.seed)
    table, detector = likelihood.table, Detector.fit(final, folds, options.seed, anomalies)
    count = min(MOST_DRAWS, max(DRAWN_CELLS // len(table.columns), 32)) // len(folds)
    drawn = [sample.own_records(fold.likelihood, count, options.seed) for fold in folds]
    nearer = [
        nearer_training(fold.train if fold.beside is None else fold.beside, fold.held_out, cells, table, rng)
        for fold, cells in zip(folds, drawn, strict=True)
    ]
    held_out = [fold.likelihood.log_prob(fold.held_out) for fold in folds]
    card = Card(
        family=options.family,
        options=options,
        architecture=architecture,
        rows=final.train.shape[1],
        metrics={
            "log_likelihood": float(np.concatenate(held_out).mean()),
            "gain": mean_gain([(fold.likelihood, fold.held_out) for fold in folds], rng),
            "held_out_rows": sum(map(len, held_out)),
            "copying_draws": count * len(folds),
            "parameters": sum(parameter.numel() for parameter in likelihood.density.parameters()),
            "nearer_training": float(np.mean(nearer)),
        },
        example=table.to_records(_example(folds[0].likelihood, drawn[0]), Origin(options.seed))[0],
    )
    if table.layout[0].place:
        card.metrics["bits_per_dimension"] = -card.metrics["log_likelihood"] / len(table.layout) / math.log(2)
    compiled = Likelihood(table, likelihood.density, replace(likelihood.runner, compiled=True))
    return Model(compiled, Detector.restore(compiled, *detector.dump()), card)


def _example(likelihood: Likelihood, drawn: Cells) -> Cells:
    """A drawn record of middling likelihood, among those with the fewest empty cells."""
    empty = np.isnan(drawn).sum(0)
    fullest = drawn[:, empty == empty.min()][:, :101]
    return fullest[:, [likelihood.log_prob(fullest).argsort()[fullest.shape[1] // 2]]]
