"""A network and a head per variable, as one normalised distribution."""

import torch
from torch import Tensor, nn

from densor.density.derived import Derived
from densor.density.features import Features, constant, indices
from densor.density.heads.base import NumberHead
from densor.density.heads.categorical import ClassSums, bounded
from densor.density.networks.base import Network
from densor.density.numerics import log_add
from densor.schemas.layout import LOG_ZERO, Layout

BLOCK_OUTPUTS = 1 << 17
WIDE_BLOCK, WIDE_BLOCK_OUTPUTS = 128, 1 << 20
"""A wide table's weights overflow the cache, so more rows share each reading of them, as memory allows."""


def output_sizes(layout: Layout, head: NumberHead) -> list[int]:
    """A variable's outputs are its class logits, then the head's outputs if it has a number."""
    return [
        variable.classes + len(variable.variants) + (head.size if variable.number else 0)
        for variable in layout
    ]


class Density(nn.Module):
    """p(targets | given) = Π_j p(x_j | given, targets before j).

    Tensors are those of `Encoded`. `given` and `target` are 0/1 masks, shaped (variables, rows). None
    means that nothing is given, and that every variable is a target.
    """

    sequential = True
    """Whether its terms follow the layout's order, so that the first few are an exact marginal."""

    def __init__(self, layout: Layout, features: Features, network: Network, head: NumberHead) -> None:
        super().__init__()
        self.layout, self.features, self.network, self.head = layout, features, network, head
        self.numbers = [index for index, variable in enumerate(layout) if variable.number]
        self.has_choices = max(features.classes) > 1
        self.class_edges = features.class_edges
        self.derived = Derived(layout)
        self.class_sums = ClassSums(features.classes)
        starts = network.output_edges
        rows = max(BLOCK_OUTPUTS // starts[-1], min(WIDE_BLOCK, WIDE_BLOCK_OUTPUTS // starts[-1]))
        self.block = 16 * min(max(rows // 16, 2), 32)
        """How many rows to take at once, so that their outputs stay in a core's cache."""
        head_rows = [[starts[index + 1] - head.size + k for index in self.numbers] for k in range(head.size)]
        self.head_rows = constant(torch.tensor(head_rows, dtype=torch.long))
        self.class_rows = indices(
            starts[i] + k for i, classes in enumerate(features.classes) for k in range(classes)
        )
        self.number_rows = indices(self.numbers)
        self.continuous_rows = indices(self.class_edges[index] for index in self.numbers)
        place = {index: len(layout) + rank for rank, index in enumerate(self.numbers)}
        self.merge_rows = indices(place.get(index, index) for index in range(len(layout)))

    def shown(
        self, state: Tensor, one_hot: Tensor, centre: Tensor, follows: Tensor, visible: Tensor | None
    ) -> Tensor:
        """The features of every variable, to a network that sees only the `visible` ones."""
        if self.derived.count:
            hits = follows.sign() * self.derived.available(state, visible)
            kept = 1 - self.derived.replaced(hits)
            one_hot = one_hot * kept.index_select(0, self.features.class_owner) + self.derived.by_class(hits)
            centre = centre * kept.index_select(0, self.number_rows)
        features: Tensor = self.features(one_hot, centre)
        return features

    def views(
        self,
        state: Tensor,
        one_hot: Tensor,
        centre: Tensor,
        follows: Tensor,
        given: Tensor | None,
        target: Tensor | None,
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """The features of the targets and of the given variables, and the mask of both."""
        visible = target if target is None or given is None else target + given
        features = self.shown(state, one_hot, centre, follows, visible)
        targets = features if target is None else self.features.only(features, target)
        if given is None:
            return targets, None, visible
        features = self.shown(state, one_hot, centre, follows, given) if self.derived.count else features
        return targets, self.features.only(features, given), visible

    def forward(
        self,
        state: Tensor,
        centre: Tensor,
        width: Tensor,
        log_measure: Tensor,
        follows: Tensor,
        given: Tensor | None = None,
        target: Tensor | None = None,
    ) -> Tensor:
        """log p(x_j | given, targets before j) for every variable j that is not absent, target or not."""
        one_hot = self.features.one_hot(state)
        targets, evidence, visible = self.views(state, one_hot, centre, follows, given, target)
        outputs = self.network(targets, evidence).to(centre.dtype)
        with torch.autocast(outputs.device.type, enabled=False):
            terms = self._terms(outputs, one_hot, state, centre, width, log_measure, follows, visible)
        return terms * (state >= 0).to(terms.dtype)

    def objective(
        self,
        state: Tensor,
        centre: Tensor,
        width: Tensor,
        log_measure: Tensor,
        follows: Tensor,
        given: Tensor | None = None,
        target: Tensor | None = None,
    ) -> Tensor:
        """What training maximises for each row: the terms of every variable that is not given."""
        terms: Tensor = self(state, centre, width, log_measure, follows, given, target)
        return (terms if given is None else terms * (1 - given)).sum(0)

    def predict(
        self, state: Tensor, centre: Tensor, follows: Tensor, later: Tensor, earlier: Tensor
    ) -> Tensor:
        """Outputs for a variable that lies between the known ones. The earlier go in as they do for the
        joint."""
        targets, evidence, _ = self.views(
            state, self.features.one_hot(state), centre, follows, later, earlier
        )
        outputs: Tensor = self.network(targets, evidence)
        return outputs

    def _terms(
        self,
        outputs: Tensor,
        one_hot: Tensor,
        state: Tensor,
        centre: Tensor,
        width: Tensor,
        log_measure: Tensor,
        follows: Tensor,
        visible: Tensor | None,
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
        weights = logits.exp()
        if self.derived.count:
            available = self.derived.available(state, visible)
            weights = weights * (1 - self.derived.by_class(1 - available))
            chosen = self._or_derived(chosen, weights, state, follows * available)
        total: Tensor = self.class_sums(weights)
        return chosen - total.log()

    def _or_derived(self, ordinary: Tensor, weights: Tensor, state: Tensor, hits: Tensor) -> Tensor:
        """A value that a relation gives can also come from the ordinary classes, unless those give a density.

        Training credits the relation alone, since the sampler shows later variables that class.
        """
        replaced = self.derived.replaced(hits)
        is_alone = (
            replaced if self.training else replaced * self.derived.is_real * (state == 0).to(hits.dtype)
        )
        derived = (self.class_sums(weights * self.derived.by_class(hits)) + (1 - replaced)).log()
        return log_add(ordinary + LOG_ZERO * is_alone, derived + LOG_ZERO * (1 - replaced))

    @torch.no_grad()
    def start_from(self, state: Tensor, centre: Tensor) -> None:
        """Sets what some training rows give without a gradient step."""
        self.network.start_from(self.initial_outputs(state), centre)

    def initial_outputs(self, state: Tensor) -> Tensor:
        """Outputs, shaped (outputs, 1), that describe these rows as independent columns."""
        outputs = torch.zeros(self.network.output_edges[-1])
        logits = []
        for row, variable in zip(state, self.layout, strict=True):
            counts = row[row >= 0].bincount(minlength=variable.classes) + 0.1
            odds = torch.tensor(variable.variants) / max(1 - sum(variable.variants), 1e-3)
            logits.append((torch.cat([counts, odds * counts.sum()]) / counts.max()).log())
        outputs[self.class_rows] = torch.cat(logits)
        outputs[self.head_rows] = self.head.initial_outputs()[:, None]
        return outputs[:, None]


class Predictor(nn.Module):
    """`Density.predict`, as a program."""

    def __init__(self, density: Density) -> None:
        super().__init__()
        self.density = density

    def forward(
        self, state: Tensor, centre: Tensor, follows: Tensor, later: Tensor, earlier: Tensor
    ) -> Tensor:
        return self.density.predict(state, centre, follows, later, earlier)
