"""Stable elementwise functions, built from operations that every engine has."""

import torch
from torch import Tensor

TINY = 1e-37
FAR = 1e4
"""Stands for infinity on the z axis, where the largest float64 lies within a few thousand of zero."""


def safe_log(x: Tensor) -> Tensor:
    return x.clamp(min=TINY).log()


def log1p(x: Tensor) -> Tensor:
    """ONNX has none, and torch exports it as log(1 + x), which loses a small x."""
    return torch.where(x < 0.01, x / (1 + x / 2), (1 + x).log())


def log_add(a: Tensor, b: Tensor) -> Tensor:
    return torch.maximum(a, b) + (1 + (-(a - b).abs()).exp()).log()


def log_sum(x: Tensor) -> Tensor:
    """log Σ exp(x) over the first axis."""
    top = x.detach().amax(0)
    return top + (x - top).exp().sum(0).log()


def total(x: Tensor) -> Tensor:
    """The (1, rows) sum over the first of two axes. ONNX Runtime is quicker at it as a product."""
    return torch.ones(1, len(x), dtype=x.dtype, device=x.device) @ x


def log_sigmoid(x: Tensor) -> Tensor:
    # ONNX Runtime's sigmoid has no relative precision near 0, so it is only used above one half.
    return x.abs().sigmoid().log() - (-x).relu()


def one_minus_exp(half: Tensor) -> Tensor:
    """1 - exp(-2 half), precise near zero. ONNX has no expm1."""
    tanh = half.tanh()
    return 2 * tanh / (1 + tanh)


def log_sigmoid_between(low: Tensor, high: Tensor) -> Tensor:
    """log(sigmoid(high) - sigmoid(low)), without the subtraction."""
    return log_sigmoid(high) + log_sigmoid(-low) + safe_log(one_minus_exp((high - low) / 2))


def sinh(x: Tensor) -> Tensor:
    grown = x.clamp(-40, 40).exp()
    return (grown - 1 / grown) / 2


def asinh(x: Tensor) -> Tensor:
    return x.sign() * (x.abs() + (x * x + 1).sqrt()).log()


def pick(weights: Tensor, uniform: Tensor) -> Tensor:
    """The index along the first axis that `uniform` selects, in proportion to `weights`."""
    running = weights.cumsum(0)
    return total((running < uniform * running[-1:]).to(weights.dtype))
