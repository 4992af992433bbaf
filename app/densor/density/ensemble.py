"""Orderless NADE as a density: one network, trained for every order and averaged over a few."""

import random

import torch
from torch import Tensor, nn

from densor.density.density import Density
from densor.density.features import Features, indices
from densor.density.heads.base import NumberHead
from densor.density.networks.base import Unrolling
from densor.density.networks.orderless import Orderless
from densor.density.numerics import log_sum
from densor.density.sampler import Sampler
from densor.schemas.layout import Layout

VALIDATION_MASKS = 8


def orders(layout: Layout, count: int) -> list[list[int]]:
    """The layout's order, then shuffles of its columns. Derived and calendar variables stay last.

    A stored version relies on getting the same orders again, and Python promises that only of `random()`.
    """
    draw = random.Random(0).random
    columns = range(max(variable.column for variable in layout) + 1)
    found = [list(range(len(layout)))]
    for _ in range(count - 1):
        rank = [draw() for _ in columns]
        keys = [
            2.0 if variable.calendar else 1.0 if variable.inputs else rank[variable.column]
            for variable in layout
        ]
        found.append(sorted(found[0], key=keys.__getitem__))
    return found


class Ensemble(Density):
    """p(targets | given) = mean over orders o of Π_j p(x_j | given, targets before j in o)."""

    network: Orderless

    def __init__(self, layout: Layout, features: Features, network: Orderless, head: NumberHead) -> None:
        super().__init__(layout, features, network, head)
        self.members = len(network.orders)
        self.sequential = self.members == 1
        self.block: int = max(self.block // self.members, 32)
        self.parents = indices(v.absent_with[0] if v.absent_with else i for i, v in enumerate(layout))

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
        """Each order's terms, weighted by how likely it found the targets so far. They sum to the joint."""
        if self.members == 1:
            return super().forward(state, centre, width, log_measure, follows, given, target)
        one_hot = self.features.one_hot(state)
        targets, evidence, visible = self.views(state, one_hot, centre, follows, given, target)
        outputs = self.network.in_every_order(targets, evidence)
        copies = [x.repeat(1, self.members) for x in (one_hot, state, centre, width, log_measure, follows)]
        visible = None if visible is None else visible.repeat(1, self.members)
        terms = self._terms(outputs.flatten(1), *copies, visible)  # type: ignore[call-arg]
        terms = terms.reshape(len(self.layout), self.members, -1)
        observed = (state >= 0).to(terms.dtype)
        terms = terms.transpose(0, 1) * observed
        counted = terms if target is None else terms * target
        before = torch.cat([counted[:, :1] * 0, counted[:, :-1]], 1).cumsum(1)
        before = before - before.amax(0)
        return (log_sum(before + terms) - log_sum(before)) * observed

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
        """An unbiased estimate of the log-likelihood averaged over all orders. It draws its own masks."""
        if self.training:
            return self._order_agnostic(state, centre, width, log_measure, follows, None)
        same_each_time = torch.Generator(state.device).manual_seed(0)
        estimates = [
            self._order_agnostic(state, centre, width, log_measure, follows, same_each_time)
            for _ in range(VALIDATION_MASKS)
        ]
        return torch.stack(estimates).mean(0)

    def _order_agnostic(
        self,
        state: Tensor,
        centre: Tensor,
        width: Tensor,
        log_measure: Tensor,
        follows: Tensor,
        generator: torch.Generator | None,
    ) -> Tensor:
        """D / (D - d + 1) Σ_{j not among the first d - 1} log p(x_j | those), for a random order and d."""
        keys = torch.rand(state.shape, generator=generator, device=state.device)
        pivot = torch.randint(len(keys), keys[:1].shape, generator=generator, device=state.device)
        seen = (keys < keys.gather(0, pivot)).to(centre.dtype)
        # A variable that is seen to be absent looks unseen, so it is never shown without its cause.
        seen = seen * seen[self.parents]
        one_hot = self.features.one_hot(state)
        outputs = self._given(state, one_hot, centre, follows, seen)
        with torch.autocast(outputs.device.type, enabled=False):
            terms = self._terms(
                outputs.to(centre.dtype), one_hot, state, centre, width, log_measure, follows, seen
            )
        return (terms * (state >= 0) * (1 - seen)).sum(0) / (1 - seen).mean(0)

    def predict(
        self, state: Tensor, centre: Tensor, follows: Tensor, later: Tensor, earlier: Tensor
    ) -> Tensor:
        return self._given(state, self.features.one_hot(state), centre, follows, later + earlier)

    def _given(self, state: Tensor, one_hot: Tensor, centre: Tensor, follows: Tensor, seen: Tensor) -> Tensor:
        return self.network.predict(
            self.features.only(self.shown(state, one_hot, centre, follows, seen), seen)
        )


class MemberSampler(Sampler):
    """Draws in one of the orders."""

    def __init__(self, density: Ensemble, draw_number: nn.Module, member: int) -> None:
        super().__init__(density, draw_number)
        self.network, self.member = density.network, member

    def unroll(self, given: Tensor | None) -> Unrolling:
        return self.network.unroll(given, self.member)


class EnsembleSampler(Sampler):
    """Each row keeps the draw of the order that its last uniform picks.

    All orders draw all rows, so that shapes, and with them rounding, do not depend on the other rows.
    """

    def __init__(self, density: Ensemble, draw_number: nn.Module) -> None:
        super().__init__(density, draw_number)
        self.members = nn.ModuleList(
            MemberSampler(density, draw_number, member) for member in range(density.members)
        )
        self.uniforms += 1
        self.length *= density.members

    def forward(self, uniforms: Tensor, *conditions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        uniforms, place = uniforms[:-1], uniforms[-1:] * len(self.members)
        kept = self.members[0](uniforms, *conditions)
        for member, sampler in list(enumerate(self.members))[1:]:
            drawn = sampler(uniforms, *conditions)
            kept = tuple(torch.where(place >= member, new, old) for new, old in zip(drawn, kept, strict=True))
        state, centre, log_weight = kept
        return state, centre, log_weight
