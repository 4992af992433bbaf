"""How far a record lies from the groups of ordinary training rows."""

import numpy as np
import torch
from torch import Tensor, nn

from densor.anomaly.rows import Persons
from densor.anomaly.signals.groups import Members, similar_groups
from densor.density.features import constant
from densor.tables.columns.base import PRIVACY_FLOOR

TRIMMED_SHARE = 0.08
"""Anomalies left in training would get groups of their own, so the most remote rows get none."""
COARSE_GROUPS = 32
"""Remoteness is measured from groups of about 3% of the rows each, which a clump cannot hide in."""
COARSE_BLUR = 0.2
"""As a share of the total variance: nearer than this, a coarse group is no nearer."""

FEWEST_GROUPS, MOST_GROUPS = 256, 1024
GROUP_FEATURES = 1 << 16
"""Groups times features, which is what a record costs."""
PRIOR_ROWS = 5
"""A group's variances are drawn towards the pooled variance, as if by so many further rows."""
SMALLEST_VARIANCE = 1e-3


class Prototypes(nn.Module):
    """A mixture of diagonal Gaussians, one for each group. Isolation is the Mahalanobis distance from the
    likeliest one, with its volume counted, so it knows where rows are tightly packed."""

    def __init__(self, means: Tensor, variances: Tensor) -> None:
        """Both are (features, groups)."""
        super().__init__()
        self.means, self.variances = nn.Buffer(means), nn.Buffer(variances)
        volume = (variances / variances.amin(1, keepdim=True)).log()
        polynomial = [1 / variances, -2 * means / variances, means**2 / variances + volume]
        self.cost = constant(torch.cat(polynomial))

    @classmethod
    def fit(cls, points: Tensor, people: Persons) -> "Prototypes":
        features, rows = points.shape
        points = points.T.contiguous()
        most = int(np.clip(GROUP_FEATURES // features, FEWEST_GROUPS, MOST_GROUPS))
        groups = similar_groups(points.numpy(), people, most)
        means = _means(points, groups)
        squares = torch.stack(
            [(points[g] - mean).square().sum(0) for g, mean in zip(groups, means, strict=True)]
        )
        freedom = torch.tensor([[len(group) - 1] for group in groups])
        pooled = squares.sum() / max(rows - len(groups), 1) / features + SMALLEST_VARIANCE
        variances = (squares + PRIOR_ROWS * pooled) / (freedom + PRIOR_ROWS)
        return cls(means.T.contiguous(), variances.T.contiguous())

    def forward(self, points: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """The squared distances over the features that are present: (rows, groups), and each row's least."""
        # With rows first the constant matrix comes second, where the engine is far quicker for one row.
        costs = torch.cat([points * points, points, present]).t() @ self.cost
        return costs, costs.amin(1, keepdim=True).relu()


class Nearest(nn.Module):
    """The squared Euclidean distance from the nearest group's mean, over the numbers that are present."""

    def __init__(self, means: Tensor) -> None:
        """`means` are of the first features, which are numbers."""
        super().__init__()
        self.means, self.cost = nn.Buffer(means), constant(torch.cat([-2 * means, means**2]))

    def forward(self, points: Tensor, present: Tensor) -> Tensor:
        points, present = points[: len(self.means)], present[: len(self.means)]
        least = (torch.cat([points, present]).t() @ self.cost).amin(1, keepdim=True)
        return (least + (points * points).sum(0)[:, None]).relu()


class Residuals(nn.Module):
    """What the nearest few groups leave unexplained, whitened by the covariance within groups.

    A model from format 1 measures its distance so. The plain distance ranks better, so no fit makes one.
    """

    RIDGE, SHARPNESS = 0.1, 12.0

    def __init__(self, directions: Tensor, damping: Tensor) -> None:
        super().__init__()
        self.directions, self.damping = nn.Buffer(directions), nn.Buffer(damping)

    def forward(self, points: Tensor, present: Tensor, means: Tensor, costs: Tensor, least: Tensor) -> Tensor:
        weights = (costs * (-self.SHARPNESS / (least + self.RIDGE * len(means)))).softmax(1)
        residual = (points.t() - weights @ means.t()) * present.t()
        whitened = residual - (residual @ self.directions) @ (self.damping * self.directions.t())
        return (whitened * whitened).sum(1, keepdim=True)


def ordinary_rows(points: Tensor, label_owners: Tensor, people: Persons) -> Members:
    """All but the most remote rows, by the harmonic mean of their squared distances from coarse groups.

    The last features are labels, of the variables in `label_owners`. Each distance leaves out the label that
    adds most to it, or every row of a small vendor would be remote for that alone.
    """
    points = points.T.contiguous()
    groups = similar_groups(points.numpy(), people, COARSE_GROUPS)
    blur = COARSE_BLUR * points.var(0, correction=0).sum() + SMALLEST_VARIANCE
    sizes = torch.tensor([float(len(group)) for group in groups])
    squares = torch.stack([_but_one_label(points - mean, label_owners) for mean in _means(points, groups)])
    nearness = (sizes @ (squares + blur).reciprocal()).numpy()
    kept = np.flatnonzero(nearness >= np.quantile(nearness, TRIMMED_SHARE))
    return kept if len(np.unique(people[kept])) >= PRIVACY_FLOOR else np.arange(len(points))


def _but_one_label(offsets: Tensor, label_owners: Tensor) -> Tensor:
    squares, first = offsets.square_(), offsets.shape[1] - len(label_owners)
    variables, places = np.unique(label_owners, return_inverse=True)
    by_label = torch.zeros(len(offsets), len(variables) + 1)
    by_label.index_add_(1, torch.tensor(places), squares[:, first:])
    return squares.sum(1) - by_label.amax(1)


def _means(points: Tensor, groups: list[Members]) -> Tensor:
    return torch.stack([points[group].mean(0) for group in groups])
