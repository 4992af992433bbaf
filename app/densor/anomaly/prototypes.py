"""How far a record lies from the groups of training rows that resemble it."""

import numpy as np
import torch
from torch import Tensor, nn

from densor.anomaly.groups import similar_groups
from densor.density.features import constant

FEWEST_GROUPS, MOST_GROUPS = 256, 1024
GROUP_FEATURES = 1 << 16
"""Groups times features, which is what a record costs."""
MOST_DIRECTIONS = 256
PRIOR_ROWS = 5
"""A group's variances are drawn towards the pooled variance, as if by so many further rows."""
RIDGE = 0.1
SHARPNESS = 12.0
SMALLEST_VARIANCE = 1e-3


class Prototypes(nn.Module):
    """A mixture of diagonal Gaussians, one for each group.

    Isolation is -log density under the nearest one, so it knows where rows are tightly packed. The nearest
    few also rebuild the record, and distance is the Mahalanobis norm of what they leave unexplained, under
    the covariance within groups: a step in a direction in which similar rows differ costs little.
    """

    def __init__(self, means: Tensor, variances: Tensor, directions: Tensor, damping: Tensor) -> None:
        """`means` and `variances` are (features, groups); `directions` are the covariance's eigenvectors."""
        super().__init__()
        self.means, self.variances = nn.Buffer(means), nn.Buffer(variances)
        self.directions, self.damping = nn.Buffer(directions), nn.Buffer(damping)
        volume = (variances / variances.amin(1, keepdim=True)).log()
        polynomial = [1 / variances, -2 * means / variances, means**2 / variances + volume]
        self.cost = constant(torch.cat(polynomial))

    @classmethod
    def fit(cls, points: Tensor) -> "Prototypes":
        features, rows = points.shape
        points = points.T.contiguous()
        groups = similar_groups(
            points.numpy(), int(np.clip(GROUP_FEATURES // features, FEWEST_GROUPS, MOST_GROUPS))
        )
        means = torch.stack([points[group].mean(0) for group in groups])
        residuals = [points[group] - mean for group, mean in zip(groups, means, strict=True)]
        squares = torch.stack([residual.square().sum(0) for residual in residuals])
        freedom = torch.tensor([[len(group) - 1] for group in groups])
        spare_rows = max(rows - len(groups), 1)
        pooled = squares.sum() / spare_rows / features + SMALLEST_VARIANCE
        variances = (squares + PRIOR_ROWS * pooled) / (freedom + PRIOR_ROWS)
        # A basis as large as the rows would come close to describing them.
        rank = min(MOST_DIRECTIONS, features, -(-spare_rows // 2))
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            _, singular, directions = torch.svd_lowrank(torch.cat(residuals), rank)
        damping = 1 - (1 + singular**2 / spare_rows / (RIDGE * pooled)).rsqrt()
        return cls(means.T.contiguous(), variances.T.contiguous(), directions.contiguous(), damping[:, None])

    def forward(self, points: Tensor, present: Tensor) -> Tensor:
        """Isolation and distance, shaped (2, rows), over the features that are present."""
        # With rows first the constant matrices come second, where the engine is far quicker for one row.
        points, present = points.t(), present.t()
        cost = torch.cat([points * points, points, present], dim=1) @ self.cost
        # The further a record lies from its nearest group, the more groups have a say.
        least = cost.amin(1, keepdim=True).relu()
        weights = (cost * (-SHARPNESS / (least + RIDGE * len(self.means)))).softmax(1)
        residual = (points - weights @ self.means.t()) * present
        whitened = residual - (residual @ self.directions) @ (self.damping * self.directions.t())
        squares = torch.cat([least, (whitened * whitened).sum(1, keepdim=True)], dim=1)
        return (squares + SMALLEST_VARIANCE).sqrt().t()
