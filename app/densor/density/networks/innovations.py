"""A linear predictor in front of another network.

A number's innovation is its error after least squares on the numbers before it. Neighbouring pixels are so
alike that these errors are a small part of the values, and their size ranges over two orders of magnitude
from a flat patch to an edge. A network learns that slowly from the values themselves.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from densor.density.features import CLIP, Features, constant, indices
from densor.density.networks.base import Network, Unrolling
from densor.density.numerics import asinh

GAIN = 8.0
"""An innovation is seen on a straight scale up to an eighth of its deviation, then on a log scale."""


def widened(features: Features, numbers: Sequence[int]) -> list[int]:
    """The input sizes of the network behind: a number has two more features."""
    return [size + 2 * (index in numbers) for index, size in enumerate(features.sizes)]


class Innovations(Network):
    """Shows `inner` each number's innovation and its size, and centres the head on the prediction.

    A prediction needs every earlier number, so this takes variables in one order, whatever `inner` could do.
    """

    any_order = False

    def __init__(
        self, inner: Network, features: Features, output_sizes: Sequence[int], numbers: Sequence[int]
    ) -> None:
        super().__init__(features.sizes, output_sizes)
        self.inner, self.prefix_only, self.classes = inner, inner.prefix_only, features.classes
        self.rank = {variable: rank for rank, variable in enumerate(numbers)}
        self.weight = nn.Buffer(torch.zeros(len(numbers), len(numbers)))
        self.intercept = nn.Buffer(torch.zeros(len(numbers), 1))
        self.deviation = nn.Buffer(torch.ones(len(numbers), 1))
        # A number's features and outputs start with its classes. The first says that a value follows.
        self.flag_rows = indices(self.input_edges[index] for index in numbers)
        self.value_rows = indices(self.input_edges[index] + self.classes[index] for index in numbers)
        self.location_rows = indices(self.output_edges[index] + self.classes[index] for index in numbers)
        self.is_location = constant(
            torch.isin(torch.arange(self.output_edges[-1]), self.location_rows)[:, None]
        )
        self.output_rank = indices(
            self.rank.get(v, 0) for v, size in enumerate(output_sizes) for _ in range(size)
        )
        owner = torch.cat([features.owner, indices([*numbers, *numbers])])
        self.order = indices(owner.argsort(stable=True).tolist())

    def start_from(self, outputs: Tensor, centre: Tensor) -> None:
        """Fits the predictor: row j of the covariance's inverse Cholesky factor is the j-th regression."""
        values = centre.clamp(-CLIP, CLIP).double()
        count, rows = values.shape
        mean, identity = values.mean(1, keepdim=True), torch.eye(count).double()
        # With few rows for its numbers, least squares would explain the noise.
        ridge = 1e-6 + (count / rows) ** 2
        factor = torch.linalg.cholesky((values - mean) @ (values - mean).T / rows + ridge * identity)
        errors = torch.linalg.solve_triangular(factor / factor.diag(), identity, upper=False)
        self.weight.copy_(-errors.tril(-1))
        self.intercept.copy_(errors @ mean)
        self.deviation.copy_(factor.diag()[:, None])
        # A head's outputs start with its location and the log of its rate.
        super().start_from(
            outputs.index_add(0, self.location_rows + 1, -self.deviation.log().float()), centre
        )

    def forward(self, targets: Tensor, given: Tensor | None) -> Tensor:
        values, flags = (targets.index_select(0, rows) for rows in (self.value_rows, self.flag_rows))
        with torch.autocast(targets.device.type, enabled=False):
            predicted = torch.addmm(self.intercept, self.weight.tril(-1), values)
        seen = _seen((values - predicted) / self.deviation, flags)
        outputs: Tensor = self.inner(torch.cat([targets, *seen]).index_select(0, self.order), None)
        return self._centred(outputs, predicted.index_select(0, self.output_rank), slice(None))

    def unroll(self, given: Tensor | None) -> Unrolling:
        unrolling = self.inner.unroll(None)
        predicted: Tensor = self.intercept
        variable, outputs = next(unrolling)
        while True:
            rank = self.rank.get(variable, 0)
            own, rows = slice(rank, rank + 1), slice(*self.output_edges[variable : variable + 2])
            features = yield variable, self._centred(outputs, predicted[own], rows)
            if variable in self.rank:
                value = features[self.classes[variable] : self.classes[variable] + 1]
                seen = _seen((value - predicted[own]) / self.deviation[own], features[:1])
                features, predicted = torch.cat([features, *seen]), predicted + self.weight[:, own] * value
            variable, outputs = unrolling.send(features)

    def _centred(self, outputs: Tensor, predicted: Tensor, rows: slice) -> Tensor:
        """The prediction replaces the location. The head's own means, which follow its scale, correct it."""
        return torch.where(self.is_location[rows], predicted, outputs + self.output_bias[rows])


def _seen(innovation: Tensor, has_value: Tensor) -> tuple[Tensor, Tensor]:
    """Both are about as large as the other features, and zero where there is no value."""
    squashed = asinh(GAIN * innovation) * has_value
    return squashed / 2, squashed.abs() - has_value
