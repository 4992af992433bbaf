"""Teaches the trunk the joint's own conditionals.

Training stops when the joint begins to overfit. The trunk, which has far more to learn, is then still rough.
It goes on learning from rows that the joint draws, of which there is no shortage, while the joint stays put.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from densor.density.features import constant
from densor.density.networks.made import Made
from densor.queries.likelihood import Likelihood
from densor.queries.sample import own_records
from densor.schemas.options import Schedule
from densor.training.batches import TrainingRows
from densor.training.trainer import Trainer

FEWEST_STEPS, MOST_STEPS, BATCH_SIZE = 200, 500, 256
MOST_VARIABLES = 64
"""Past this the trunk is too narrow to gain much, and a step is slow."""
_DRAWS = 16_384


class _Pinned(nn.Module):
    """A trunk whose offsets for nothing given stay as they were, whatever its weights become."""

    def __init__(self, network: Made) -> None:
        super().__init__()
        self.trunk, self.nothing = network.trunk, constant(network.nothing_given)
        self.hidden, self.outputs = (constant(offset.detach()) for offset in self.trunk(self.nothing))

    def slack(self) -> tuple[Tensor, Tensor]:
        hidden, outputs = self.trunk(self.nothing)
        return self.hidden - hidden, self.outputs - outputs

    def forward(self, given: Tensor) -> tuple[Tensor, ...]:
        return tuple(offset + slack for offset, slack in zip(self.trunk(given), self.slack(), strict=True))


@contextmanager
def _only_the_trunk(network: Made) -> Iterator[None]:
    trunk, pinned = network.trunk, _Pinned(network)
    network.requires_grad_(False).add_module("trunk", pinned.requires_grad_())
    yield
    with torch.no_grad():
        hidden, outputs = pinned.slack()
        trunk.embed_bias[-len(hidden) :].add_(hidden)
        network.output_bias.add_(outputs)
    network.requires_grad_().add_module("trunk", trunk)


def distil(likelihood: Likelihood, spare_steps: int, seconds: float | None, seed: int) -> None:
    """Spends the steps that an early stop has saved. `likelihood` must not be compiled."""
    table, density, network = likelihood.table, likelihood.density, likelihood.density.network
    is_worthwhile = spare_steps >= FEWEST_STEPS and 1 < len(table.layout) <= MOST_VARIABLES
    if not isinstance(network, Made) or table.events or not is_worthwhile:
        return
    cells = own_records(likelihood, _DRAWS, seed)
    rows = TrainingRows(lambda part: table.encode(cells[:, part]), np.arange(_DRAWS), len(table.layout))
    steps = min(spare_steps, MOST_STEPS)
    schedule = Schedule(steps=steps, batch_size=BATCH_SIZE, weight_decay=0, complete_share=0)
    with _only_the_trunk(network):
        trainer = Trainer(density, schedule, seconds, np.random.default_rng(seed), likelihood.runner.device)
        trainer.run(rows, None, lambda _: None)
