"""A softmax over each variable's classes, for all variables at once."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

LOGIT_BOUND = 30.0
GROUP = 32


def bounded(logits: Tensor) -> Tensor:
    """Logits whose exponentials can be summed without first taking away their maximum."""
    return logits.clamp(-LOGIT_BOUND, LOGIT_BOUND)


class ClassSums(nn.Module):
    """Sums (classes, rows) to (variables, rows).

    Variables differ in their number of classes, and a product with a 0/1 matrix is the quickest ragged
    sum. Taking it in groups keeps the cost linear in the number of variables.
    """

    def __init__(self, classes: Sequence[int]) -> None:
        super().__init__()
        groups = [classes[start : start + GROUP] for start in range(0, len(classes), GROUP)]
        self.sizes = [sum(group) for group in groups]
        for index, group in enumerate(groups):
            members = torch.eye(len(group)).repeat_interleave(torch.tensor(group), dim=1)
            self.register_buffer(f"group_{index}", members, persistent=False)

    def forward(self, values: Tensor) -> Tensor:
        parts = torch.split(values, self.sizes)
        return torch.cat([members @ part for members, part in zip(self.buffers(), parts, strict=True)])
