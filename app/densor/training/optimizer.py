"""Muon (Jordan et al., 2024) for the square matrices between hidden layers, and AdamW for the rest.

torch's own Muon reads its rate as a Python number, which a captured CUDA graph would freeze, and always
multiplies in bfloat16, which is very slow on a CPU without it.
"""

from collections import defaultdict

import torch
from torch import Tensor, nn

from densor.schemas.options import Schedule

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
ITERATIONS = 5
ADAM_SIZED = 0.2
"""The root mean square of an AdamW update. Muon's are scaled to match, so one rate suits both."""


def orthogonalise(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """A stack of matrices, each with its singular values pushed towards 1."""
    x: Tensor = (matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)).to(dtype)
    a, b, c = NEWTON_SCHULZ
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.to(matrices.dtype)


class Optimizer:
    """Set `rate`, a tensor, in place between steps."""

    def __init__(self, module: nn.Module, schedule: Schedule, dtype: torch.dtype) -> None:
        self.parameters: list[Tensor] = [p for p in module.parameters() if p.numel() and p.requires_grad]
        self.gradients = [torch.zeros_like(parameter) for parameter in self.parameters]
        device = self.parameters[0].device
        self.rate, self.schedule, self.dtype = torch.zeros((), device=device), schedule, dtype
        self.sparse: list[Tensor] = []
        squares: dict[int, list[Tensor]] = defaultdict(list)
        by_decay: dict[float, list[Tensor]] = defaultdict(list)
        for parameter, gradient in zip(self.parameters, self.gradients, strict=True):
            parameter.grad = gradient
            is_weight = parameter.ndim > 1 and parameter.shape[-1] > 1
            if is_weight and schedule.optimizer == "muon" and parameter.shape == (len(parameter),) * 2:
                squares[len(parameter)].append(parameter)
            else:
                by_decay[schedule.weight_decay * is_weight].append(parameter)
                self.sparse += [parameter] * is_weight
        self.squares = [(group, torch.stack(group).detach() * 0) for group in squares.values()]
        groups = [{"params": group, "weight_decay": decay} for decay, group in by_decay.items()]
        self.adam = torch.optim.AdamW(
            groups, self.rate, betas=(0.9, 0.98), fused=True, capturable=device.type == "cuda"
        )

    @torch.no_grad()
    def step(self) -> None:
        """Applies the gradients, clipped, and zeroes them."""
        # One row that overflows must not undo the whole fit.
        for gradient in self.gradients:
            gradient.nan_to_num_(0, 0, 0)
        nn.utils.clip_grad_norm_(self.parameters, 1.0, foreach=True)
        for group, momentum in self.squares:
            self._muon(group, momentum)
        self.adam.step()
        if self.schedule.sparsity:
            bound = self.rate * self.schedule.sparsity
            for weight in self.sparse:
                weight.sub_(weight.clamp(-bound, bound))
        torch._foreach_zero_(self.gradients)

    def _muon(self, group: list[Tensor], momentum: Tensor) -> None:
        stacked = torch.stack([parameter.grad for parameter in group if parameter.grad is not None])
        momentum.lerp_(stacked, 1 - MOMENTUM)
        updates = orthogonalise(stacked.lerp_(momentum, MOMENTUM), self.dtype)
        updates *= self.rate * (ADAM_SIZED * len(group[0]) ** 0.5)
        kept = 1 - self.rate * self.schedule.weight_decay
        for parameter, update in zip(group, updates, strict=True):
            parameter.mul_(kept).sub_(update)
