"""A network and a head per variable, as one normalised distribution."""

from itertools import accumulate

import torch
from torch import Tensor, nn

from densor.density.features import Features, constant, indices
from densor.density.heads.base import NumberHead
from densor.density.heads.categorical import ClassSums, bounded
from densor.density.networks.base import Network
from densor.density.numerics import log_add
from densor.schemas.layout import LOG_ZERO, Layout

BLOCK_OUTPUTS = 1 << 17


def output_sizes(layout: Layout, head: NumberHead) -> list[int]:
    """A variable's outputs are its class logits, then the head's outputs if it has a number."""
    return [variable.classes + (head.size if variable.number else 0) for variable in layout]


class Density(nn.Module):
    """p(targets | given) = Π_j p(x_j | given, targets before j).

    Tensors are those of `Encoded`. `given` and `target` are 0/1 masks, shaped (variables, rows). None
    means that nothing is given, and that every variable is a target.
    """

    def __init__(self, layout: Layout, features: Features, network: Network, head: NumberHead) -> None:
        super().__init__()
        self.layout, self.features, self.network, self.head = layout, features, network, head
        self.numbers = [index for index, variable in enumerate(layout) if variable.number]
        self.has_choices = max(features.classes) > 1
        self.class_edges = [0, *accumulate(features.classes)]
        self.class_sums = ClassSums(features.classes)
        starts = network.output_edges
        self.block = 16 * min(max(BLOCK_OUTPUTS // starts[-1] // 16, 2), 32)
        """How many rows to take at once, so that their outputs stay in a core's cache."""
        head_rows = [[starts[index + 1] - head.size + k for index in self.numbers] for k in range(head.size)]
        self.head_rows = constant(torch.tensor(head_rows, dtype=torch.long))
        self.class_rows = indices(starts[i] + k for i, v in enumerate(layout) for k in range(v.classes))
        self.number_rows = indices(self.numbers)
        self.continuous_rows = indices(self.class_edges[index] for index in self.numbers)
        place = {index: len(layout) + rank for rank, index in enumerate(self.numbers)}
        self.merge_rows = indices(place.get(index, index) for index in range(len(layout)))

    def outputs(self, one_hot: Tensor, centre: Tensor, given: Tensor | None, target: Tensor | None) -> Tensor:
        features = self.features(one_hot, centre)
        targets = features if target is None else self.features.only(features, target)
        evidence = None if given is None else self.features.only(features, given)
        outputs: Tensor = self.network(targets, evidence)
        return outputs.to(centre.dtype)

    def forward(
        self,
        state: Tensor,
        centre: Tensor,
        width: Tensor,
        log_measure: Tensor,
        given: Tensor | None = None,
        target: Tensor | None = None,
    ) -> Tensor:
        """log p(x_j | given, targets before j) for every variable j that is not absent, target or not."""
        one_hot = self.features.one_hot(state)
        outputs = self.outputs(one_hot, centre, given, target)
        with torch.autocast(outputs.device.type, enabled=False):
            terms = self._terms(outputs, one_hot, state, centre, width, log_measure)
        return terms * (state >= 0).to(terms.dtype)

    def objective(
        self,
        state: Tensor,
        centre: Tensor,
        width: Tensor,
        log_measure: Tensor,
        given: Tensor | None = None,
        target: Tensor | None = None,
    ) -> Tensor:
        """What training maximises for each row: the terms of every variable that is not given."""
        terms: Tensor = self(state, centre, width, log_measure, given, target)
        return (terms if given is None else terms * (1 - given)).sum(0)

    def _terms(
        self,
        outputs: Tensor,
        one_hot: Tensor,
        state: Tensor,
        centre: Tensor,
        width: Tensor,
        log_measure: Tensor,
    ) -> Tensor:
        if self.numbers:
            head_outputs = outputs.index_select(0, self.head_rows.flatten())
            head_outputs = head_outputs.reshape(self.head.size, len(self.numbers), -1)
            continuous = self.head.log_density(head_outputs, centre, width) + log_measure
            if len(self.numbers) == len(self.layout) and not self.has_choices:
                return continuous
        logits = bounded(outputs.index_select(0, self.class_rows))
        chosen: Tensor = self.class_sums(one_hot * logits)
        if self.numbers:
            # A point mass on the grid can also come from the continuous part, so the two add up.
            is_continuous = (state.index_select(0, self.number_rows) == 0).to(chosen.dtype)
            point = chosen.index_select(0, self.number_rows) + LOG_ZERO * is_continuous
            either = log_add(point, continuous + logits.index_select(0, self.continuous_rows))
            chosen = torch.cat([chosen, either]).index_select(0, self.merge_rows)
        total: Tensor = self.class_sums(logits.exp())
        return chosen - total.log()

    def split_outputs(self, variable: int, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """One variable's outputs as unnormalised class weights and head outputs."""
        classes = self.layout[variable].classes
        return bounded(outputs[:classes]).exp(), outputs[classes:]

    def initial_outputs(self, state: Tensor) -> Tensor:
        """Outputs, shaped (outputs, 1), that describe these rows as independent columns."""
        outputs = torch.zeros(self.network.output_edges[-1])
        counts = [
            row[row >= 0].bincount(minlength=k) for row, k in zip(state, self.features.classes, strict=True)
        ]
        outputs[self.class_rows] = torch.cat(
            [((count + 0.1) / (count + 0.1).max()).log() for count in counts]
        )
        outputs[self.head_rows] = self.head.initial_outputs()[:, None]
        return outputs[:, None]


class Predictor(nn.Module):
    """Every variable's network outputs, given the variables that a mask marks."""

    def __init__(self, density: Density) -> None:
        super().__init__()
        self.density = density

    def forward(self, state: Tensor, centre: Tensor, given: Tensor) -> Tensor:
        features = self.density.features
        return self.density.network.predict(features.only(features(features.one_hot(state), centre), given))
