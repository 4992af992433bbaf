"""The outputs that every mixture head shares."""

import torch
from torch import Tensor

from densor.density.heads.base import NumberHead


class Mixture(NumberHead):
    """Component k, of weight w_k, is a standard shape in r_k (r (z - m) - m_k).

    The shared location m and rate r let a network follow a tight relation between columns by moving one
    output, not one per component.
    """

    draw_length = 2

    def __init__(self, components: int) -> None:
        super().__init__()
        self.components = components
        self.size = 2 + 3 * components

    def initial_outputs(self) -> Tensor:
        means = torch.special.ndtri((torch.arange(self.components) + 0.5) / self.components)
        return torch.cat([torch.zeros(2 + self.components), 0.9 * means, torch.full_like(means, 1.4)])

    def _unpack(self, outputs: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        sizes = [1, 1, *[self.components] * 3]
        location, log_rate, logits, means, log_rates = torch.split(outputs, sizes)
        rate, rates = log_rate.clamp(-3, 7).exp(), log_rates.clamp(-3, 6).exp()
        return location, rate, logits.clamp(-30, 30), means, rates
