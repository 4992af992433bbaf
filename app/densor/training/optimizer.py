"""Muon (Jordan et al., 2024) for the square matrices between hidden layers, and AdamW for the rest.

torch's own Muon reads its rate as a Python number, which a captured CUDA graph would freeze, and always
multiplies in bfloat16, which is very slow on a CPU without it.
"""

from collections import defaultdict

import torch
from torch import Tensor, nn

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
ITERATIONS = 5
ADAM_SIZED = 0.2
"""The root mean square of an AdamW update. Muon's are scaled to match, so one rate suits both."""


def orthogonalise(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """A stack of matrices, each with its singular values pushed towards 1."""
    x = (matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)).to(dtype)
    a, b, c = NEWTON_SCHULZ
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.to(matrices.dtype)


class Optimizer:
    """Set `rate`, a tensor, in place between steps."""

    def __init__(self, module: nn.Module, weight_decay: float, dtype: torch.dtype) -> None:
        self.parameters = [parameter for parameter in module.parameters() if parameter.numel()]
        device = self.parameters[0].device
        self.rate, self.weight_decay, self.dtype = torch.zeros((), device=device), weight_decay, dtype
        by_shape: dict[torch.Size, list[Tensor]] = defaultdict(list)
        others: dict[float, list[Tensor]] = defaultdict(list)
        for parameter in self.parameters:
            parameter.grad = torch.zeros_like(parameter)
            is_weight = parameter.ndim > 1 and parameter.shape[-1] > 1
            if is_weight and parameter.shape == (len(parameter), len(parameter)):
                by_shape[parameter.shape].append(parameter)
            else:
                others[weight_decay * is_weight].append(parameter)
        self.matrices = [
            (group, torch.zeros(len(group), *shape, device=device)) for shape, group in by_shape.items()
        ]
        groups = [{"params": group, "weight_decay": decay} for decay, group in others.items()]
        self.adam = torch.optim.AdamW(
            groups, self.rate, betas=(0.9, 0.98), fused=True, capturable=device.type == "cuda"
        )

    @torch.no_grad()
    def step(self) -> None:
        """Applies the gradients, clipped, and zeroes them."""
        gradients = [parameter.grad for parameter in self.parameters if parameter.grad is not None]
        # One row that overflows must not undo the whole fit.
        for gradient in gradients:
            gradient.nan_to_num_(0, 0, 0)
        nn.utils.clip_grad_norm_(self.parameters, 1.0, foreach=True)
        for group, momentum in self.matrices:
            stacked = torch.stack([parameter.grad for parameter in group if parameter.grad is not None])
            momentum.lerp_(stacked, 1 - MOMENTUM)
            updates = orthogonalise(stacked.lerp_(momentum, MOMENTUM), self.dtype)
            updates *= self.rate * (ADAM_SIZED * len(group[0]) ** 0.5)
            for parameter, update in zip(group, updates, strict=True):
                parameter.mul_(1 - self.rate * self.weight_decay).sub_(update)
        self.adam.step()
        torch._foreach_zero_(gradients)
