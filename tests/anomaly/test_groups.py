"""The groups that stand in for training rows."""

import numpy as np
import pytest
import torch

from densor.anomaly.groups import SMALLEST_GROUP, similar_groups
from densor.anomaly.prototypes import Prototypes


@pytest.mark.parametrize("seed", range(20))
def test_every_row_is_in_one_group_of_at_least_five(seed):
    rng = np.random.default_rng(seed)
    shape, most = (rng.integers(SMALLEST_GROUP, 400), rng.integers(1, 6)), rng.integers(1, 100)
    groups = similar_groups(rng.standard_cauchy(shape).round(rng.integers(-1, 2)).astype(np.float32), most)
    assert len(groups) <= most
    assert min(map(len, groups)) >= SMALLEST_GROUP
    assert sorted(np.concatenate(groups)) == list(range(shape[0]))


def test_no_prototype_is_a_row_not_even_an_outlier():
    points = torch.randn(4, 200, generator=torch.Generator().manual_seed(0))
    points[:, 0] = 30
    assert torch.cdist(Prototypes.fit(points).means.T, points.T).min() > 0.01


def test_a_step_off_the_data_is_further_than_a_step_along_it():
    noise = torch.randn(2, 60, generator=torch.Generator().manual_seed(0))
    line = torch.stack([noise[0] + 0.01 * noise[1], noise[0] - 0.01 * noise[1]])
    steps = line[:, [noise[0].argmax()]] + torch.tensor([[1.0, 1.0], [1.0, -1.0]])
    along, off = Prototypes.fit(line)(steps, torch.ones(2, 2))[1]
    assert off > 1.5 * along
