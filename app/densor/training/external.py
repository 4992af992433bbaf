"""The route from weights that were trained elsewhere to a model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from densor.density.density import Density
from densor.engine.runner import Runner, pick_device
from densor.model import Model
from densor.queries.likelihood import Likelihood
from densor.schemas.errors import InputError
from densor.schemas.options import TrainOptions
from densor.tables.io.frames import to_polars
from densor.training.calibrate import calibrated
from densor.training.data import TrainingData, settled
from densor.training.fit import Training, hold_out
from densor.training.sizing import size


class Blueprint:
    """The columns and the network that `densor train` would make for this data and these options."""

    def __init__(self, data: Any, options: TrainOptions) -> None:
        options = settled(options, frame := to_polars(data))
        rows = TrainingData.read(frame, options)
        self.table = rows.table
        self._job = Training(rows, options, size(rows.table.layout, len(rows.normal), options))

    def density(self) -> Density:
        """An untrained module. Its `state_dict` has the names and shapes that `model` takes."""
        return self._job.untrained()

    def tensors(self) -> list[Tensor]:
        """The training rows as the density's `objective` takes them, with rows on the last axis."""
        rows = self._job.data
        cells = rows.cells(np.sort(rows.normal), told=True)
        return [torch.from_numpy(array) for array in self.table.encode(cells).inputs]

    def model(self, state_dict: Mapping[str, Tensor], valid: Any) -> Model:
        """The weights, with p-values calibrated on `valid`: rows that they were not trained on."""
        job, density = self._job, self.density()
        _check(state_dict, density.state_dict())
        density.load_state_dict(state_dict)
        held_out, index, _ = hold_out(job, valid)
        likelihood = Likelihood(self.table, density, Runner(pick_device(job.options.device)).eager())
        final = job.fold(likelihood, index, held_out)
        model = calibrated(final, [final], job.options, job.recipe.architecture)
        model.card.rows = len(job.data.normal)
        return model


def _check(found: Mapping[str, Tensor], expected: Mapping[str, Tensor]) -> None:
    for name in found.keys() - expected.keys():
        raise InputError(f"this network has only {', '.join(expected)}", ("state_dict", name))
    for name, tensor in expected.items():
        if name not in found or found[name].shape != tensor.shape:
            got = tuple(found[name].shape) if name in found else "nothing"
            raise InputError(f"expected shape {tuple(tensor.shape)}, got {got}", ("state_dict", name))
        if not found[name].isfinite().all():
            raise InputError("some weights are not finite", ("state_dict", name))
