"""The groups that stand in for training rows."""

import numpy as np
import pytest
import torch

from densor.anomaly.signals.groups import SMALLEST_GROUP, similar_groups
from densor.anomaly.signals.prototypes import Nearest, Prototypes, ordinary_rows
from tests.anomaly.orders import quick_fit


@pytest.mark.parametrize("seed", range(20))
def test_every_row_is_in_one_group_of_enough_rows_and_people(seed):
    rng = np.random.default_rng(seed)
    shape, most = (rng.integers(SMALLEST_GROUP, 400), rng.integers(1, 6)), rng.integers(1, 100)
    points = rng.standard_cauchy(shape).round(rng.integers(-1, 2)).astype(np.float32)
    # One person's rows are neighbours, so small groups would hold one person.
    people = points[:, 0].argsort().argsort() * rng.integers(5, shape[0]) // shape[0]
    groups = similar_groups(points, people, most)
    assert len(groups) <= most
    assert min(map(len, groups)) >= SMALLEST_GROUP
    assert min(len(set(people[group])) for group in groups) >= 5
    assert sorted(np.concatenate(groups)) == list(range(shape[0]))


def test_no_prototype_is_a_row_not_even_an_outlier():
    points = torch.randn(4, 200, generator=torch.Generator().manual_seed(0))
    points[:, 0] = 30
    assert torch.cdist(Prototypes.fit(points, np.arange(200)).means.T, points.T).min() > 0.01


def test_a_tight_clump_of_anomalies_gets_no_group():
    points = torch.randn(6, 1000, generator=torch.Generator().manual_seed(0))
    points[:, :30] = 3 + 0.01 * points[:, :30]
    kept = ordinary_rows(points, torch.zeros(0, dtype=torch.long), np.arange(1000))
    assert kept.min() >= 30
    assert len(kept) > 900


def test_a_small_class_keeps_its_rows_unless_they_differ_in_more():
    labels = torch.tensor([0] * 20 + [1] * 20 + [2] * 960)
    numbers = torch.randn(2, 1000, generator=torch.Generator().manual_seed(0))
    numbers[:, labels == 1] += 6
    points = torch.cat([numbers, 4.0 * (labels == torch.arange(3)[:, None])])
    kept = labels[ordinary_rows(points, torch.zeros(3, dtype=torch.long), np.arange(1000))]
    assert (kept == 0).sum() >= 15
    assert (kept == 1).sum() == 0


def test_distance_is_from_the_nearest_mean_over_the_numbers_present():
    rng = np.random.default_rng(0)
    means, points, present = rng.normal(size=(3, 7)), rng.normal(size=(5, 20)), rng.random((5, 20)) < 0.8
    squares = (points[:3, :, None] - means[:, None]) ** 2 * present[:3, :, None]
    found = Nearest(torch.tensor(means).float())(
        *(torch.tensor(x).float() for x in (points * present, present))
    )
    np.testing.assert_allclose(found[:, 0], squares.sum(axis=0).min(axis=1), atol=1e-5)


def test_a_step_off_the_data_is_further_than_a_step_along_it():
    noise = np.random.default_rng(0).normal(size=(2, 900))
    line = np.stack([noise[0] + 0.01 * noise[1], noise[0] - 0.01 * noise[1]], axis=1)
    model = quick_fit(line[:600], steps=100, valid=line[600:])
    steps = 1 + np.array([[0.5, 0.5], [0.5, -0.5]])
    along, off = model.score(steps)["risk"]
    assert off > 2 * along
