"""One hidden layer, shared by every conditional.

Larochelle and Murray, "The Neural Autoregressive Distribution Estimator" (2011), and Uria et al., "RNADE:
The real-valued neural autoregressive density-estimator" (2013).
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from densor.density.networks.base import Network, Unrolling


class Nade(Network):
    """outputs_d = b_d + V_d (sigmoid(a_d) - 1/2), with a_d = c + Σ_{j<d} W_j x_j.

    The a_d are prefix sums, so all D conditionals cost O(DH). Keeping one running sum, not all D of them,
    also keeps the work in the cache.
    """

    any_order = False
    initial_gain = 1.0

    def __init__(
        self, input_sizes: Sequence[int], output_sizes: Sequence[int], width: int, dropout: float
    ) -> None:
        super().__init__(input_sizes, output_sizes)
        self.input_sizes, self.output_sizes = list(input_sizes), list(output_sizes)
        inputs = sum(input_sizes)
        self.embed = nn.Parameter(self.initial_gain * torch.randn(width, inputs) / inputs**0.5)
        self.hidden_bias = nn.Parameter(torch.zeros(width, 1))
        self.read_out = nn.Parameter(torch.zeros(sum(output_sizes), width))
        self.dropout = nn.Dropout(dropout)

    def activate(self, total: Tensor, variable: int) -> Tensor:
        # The bias absorbs the half. Without it, a step in V mostly shifts the outputs, and training stalls.
        return total.sigmoid() - 0.5

    def forward(self, targets: Tensor, given: Tensor | None) -> Tensor:
        # A running sum in half precision would lose its small terms.
        with torch.autocast(targets.device.type, enabled=False):
            unrolling = self.unroll(given)
            _, first = next(unrolling)
            later = [unrolling.send(features)[1] for features in torch.split(targets, self.input_sizes)[:-1]]
        return torch.cat([first + targets[:1] * 0, *later])

    def unroll(self, given: Tensor | None) -> Unrolling:
        embeds = torch.split(self.embed, self.input_sizes, dim=1)
        read_outs, biases = (torch.split(x, self.output_sizes) for x in (self.read_out, self.output_bias))
        total: Tensor = self.hidden_bias
        for variable, (embed, read_out, bias) in enumerate(zip(embeds, read_outs, biases, strict=True)):
            features = yield variable, torch.addmm(bias, read_out, self.activate(total, variable))
            total = torch.addmm(total, embed, self.dropout(features))


class Rnade(Nade):
    """NADE with relu(rho_d a_d) for its hidden units, where rho_d is a learned scale for each variable."""

    initial_gain = 0.3

    def __init__(
        self, input_sizes: Sequence[int], output_sizes: Sequence[int], width: int, dropout: float
    ) -> None:
        super().__init__(input_sizes, output_sizes, width, dropout)
        self.log_scale = nn.Parameter(torch.zeros(len(input_sizes)))

    def activate(self, total: Tensor, variable: int) -> Tensor:
        return (total * self.log_scale[variable].exp()).relu()
