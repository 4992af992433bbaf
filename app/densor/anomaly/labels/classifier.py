"""How like the labelled anomalies a record is."""

import torch
from torch import Tensor, nn

from densor.density.features import constant


class Classifier(nn.Module):
    """Log-odds from a linear model plus oblivious trees.

    Every node on one level of such a tree asks the same question, so all trees together take one comparison
    and one look-up, however deep they are.
    """

    def __init__(
        self,
        classes: Tensor,
        standard: Tensor,
        weights: Tensor,
        splits: Tensor,
        thresholds: Tensor,
        leaves: Tensor,
    ) -> None:
        """`classes` and `standard` are for `features`. `splits` and `thresholds` are (trees, depth)."""
        super().__init__()
        self.classes, self.standard, self.weights = map(nn.Buffer, (classes, standard, weights))
        self.splits, self.thresholds, self.leaves = map(nn.Buffer, (splits, thresholds, leaves))
        trees, depth = splits.shape
        self.place_values = constant(2.0 ** torch.arange(depth - 1, -1, -1)[None])
        self.first_leaves = constant(2.0**depth * torch.arange(trees)[:, None])

    def forward(self, state: Tensor, signals: Tensor, points: Tensor, mismatch: Tensor) -> Tensor:
        values = features(self.classes, self.standard, state, signals, points, mismatch)
        answers = values.index_select(0, self.splits.t().flatten()) > self.thresholds.t().reshape(-1, 1)
        levels = answers.to(values.dtype).reshape(self.splits.shape[1], -1)
        places = (self.place_values @ levels).reshape(len(self.splits), -1) + self.first_leaves
        return self.weights[None] @ values + self.leaves.flatten()[places.long()].sum(0, keepdim=True)


def features(
    classes: Tensor, standard: Tensor, state: Tensor, signals: Tensor, points: Tensor, mismatch: Tensor
) -> Tensor:
    """The points, indicators of further `classes`, and how far each signal and mismatch is above its usual.

    `standard` holds the usual values and their units.
    """
    excess = ((torch.cat([signals, mismatch]) - standard[0]) / standard[1]).relu()
    parts = [points, (1 + excess).log()]
    if classes.numel():
        parts.append((state.index_select(0, classes[0]) == classes[1, :, None].int()).to(points.dtype))
    return torch.cat(parts)
