"""One rule that sizes the network and its schedule to any table."""

import math
from typing import TypeVar

import numpy as np
from pydantic import BaseModel

from densor.density import families
from densor.schemas.layout import Layout
from densor.schemas.options import Architecture, Recipe, Schedule, TrainOptions
from densor.tables.splits import FOLDS

Sizes = TypeVar("Sizes", bound=BaseModel)

SMALL_ROWS, WIDE_VARIABLES = 2000, 64
ENOUGH_HELD_OUT = 250
"""A little more than the smallest table that is not cross-fitted holds out."""


def size(layout: Layout, rows: int, options: TrainOptions) -> Recipe:
    """The general rule, then what the family changes, then what the user set."""
    layers = [
        _general(layout, rows, bool(options.entity)),
        families.defaults(options.family, layout, rows),
        options.recipe,
    ]
    return Recipe(
        architecture=_merged([layer.architecture for layer in layers]),
        schedule=_merged([layer.schedule for layer in layers]),
    )


def folds_to_train(layout: Layout, rows: int) -> int:
    """Each fold is a whole fit, so a wide table trains only as many as calibration needs."""
    return FOLDS if len(layout) <= WIDE_VARIABLES else min(math.ceil(ENOUGH_HELD_OUT * FOLDS / rows), FOLDS)


def _general(layout: Layout, rows: int, of_events: bool) -> Recipe:
    variables = len(layout)
    width = 32 * int(np.clip(round((rows * variables) ** 0.25 / 5), 2, 16))
    if of_events:  # The summaries already say what a wide network would have to work out.
        width = min(width, 32 * max(variables // 8, 4))
    batch_size = int(np.clip(2 ** round(np.log2(rows / 16)), 128, 512))
    is_small_and_wide = rows < SMALL_ROWS and variables > WIDE_VARIABLES
    epochs = 50 if of_events else 70 if is_small_and_wide else 100
    steps = int(np.clip(epochs * rows / batch_size, 300, 3000))
    # As in the lasso: a weight stays at zero unless its gradient stands out from chance correlation.
    # More variables give chance more to try. Past a quarter of Adam's step, true signals die too.
    sparsity = min(0.2 * float(np.clip(variables / 14, 1, 3)) * (batch_size / rows) ** 0.5, 0.25)
    # Direct weights let few rows show a strong link before the hidden units have learned noise.
    skip = rows < SMALL_ROWS and variables <= WIDE_VARIABLES
    # Nearly all of a wide table's weights lie at the network's two ends.
    ends = {"trunk": width // 4, "components": 5, "knots": 4} if is_small_and_wide else {"trunk": width // 2}
    return Recipe(
        architecture=Architecture(width=width, skip=skip, **ends),
        schedule=Schedule(steps=steps, batch_size=batch_size, sparsity=sparsity),
    )


def _merged(layers: list[Sizes]) -> Sizes:
    return type(layers[0])(
        **{k: v for layer in layers for k, v in layer.model_dump(exclude_unset=True).items()}
    )
