import numpy as np
import polars as pl
import pytest
import torch

from densor.engine.runner import Runner
from densor.model import Model
from densor.queries.likelihood import Likelihood
from densor.schemas.errors import InputError
from densor.schemas.options import TrainOptions
from densor.training import batches
from densor.training.distil import distil
from densor.training.fit import fit
from densor.training.optimizer import orthogonalise
from tests.markers import needs_gpu


def curved(rows, seed):
    """A known generator, and the log-density of its rows."""
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(2, rows))
    log_density = -(x**2 + noise**2) / 2 - np.log(2 * np.pi * 0.3)
    return pl.DataFrame({"x": x, "y": np.sin(2 * x) + 0.3 * noise}), log_density


def options(steps, **fields):
    return TrainOptions(recipe={"schedule": {"steps": steps}}, **{"device": "cpu"} | fields)


def eager(model):
    return Likelihood(model.table, model.likelihood.density, Runner(model.device).eager())


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_it_comes_close_to_the_true_density_and_does_not_beat_it(device):
    seen = []
    model = fit(curved(4000, 0)[0], options(300, device=device), on_progress=seen.append)
    test, truth = curved(20_000, 1)
    assert -0.06 < (model.log_prob(test).to_numpy() - truth).mean() < 0.005
    assert model.card.metrics["log_likelihood"] == pytest.approx(truth.mean(), abs=0.2)
    assert 0.4 < model.card.metrics["nearer_training"] < 0.6
    fractions = [progress.fraction for progress in seen]
    assert fractions == sorted(fractions)


def test_a_seed_fixes_the_weights_and_leaves_the_callers_random_state_alone():
    frame, before = curved(2000, 0)[0], torch.get_rng_state()
    first, again, other = (fit(frame, options(10, seed=seed)).dump()[1] for seed in (1, 1, 2))
    assert torch.equal(torch.get_rng_state(), before)
    assert all(torch.equal(first[name], again[name]) for name in first)
    assert not torch.equal(first["density.network.embed.weight"], other["density.network.embed.weight"])


def test_a_time_limit_ends_a_schedule_that_has_no_other_end():
    seen = []
    fit(curved(2000, 0)[0], options(10**9, max_time=0.5), on_progress=seen.append)
    assert seen[-1].valid_log_prob is not None
    assert len(seen) < 10**5


def test_the_kept_weights_are_those_that_did_well_on_held_out_rows():
    rng = np.random.default_rng(0)
    train, valid = (pl.DataFrame(rng.normal(size=(rows, 12))) for rows in (60, 500))
    model = fit(train, options(400), valid=valid)
    scores = [point.valid for point in model.card.curve]
    assert scores[-1] < max(scores) - 1
    assert eager(model).log_prob(model.parse(valid)).mean() == pytest.approx(max(scores), abs=0.021)


def test_a_table_too_large_for_one_shard_still_shows_every_row_once_an_epoch(monkeypatch, penguins_model):
    monkeypatch.setattr(batches, "SHARD_CELLS", 1)
    blank = penguins_model.table.encode(np.zeros((8, 1)))

    def encode(index):
        return blank._replace(
            state=index[None], centre=index[None], width=index[None], log_measure=index[None]
        )

    stream = batches.TrainingRows(encode, np.arange(12_000), 1).batches(
        1000, np.random.default_rng(0), torch.device("cpu")
    )
    assert sorted(torch.cat([next(stream)[0][0] for _ in range(12)]).tolist()) == list(range(12_000))


def test_masks_keep_a_column_together_and_always_leave_something_to_learn():
    given, target = batches.random_masks(np.array([0, 1, 1, 2]), 4000, 0.5, np.random.default_rng(0))
    assert not (given * target).any()
    assert (given.sum(0) < 4).all()
    assert (given[1] == given[2]).all() and (target[1] == target[2]).all()
    assert target[:, :2000].all()
    assert len({tuple(row) for row in (2 * given + target).T}) == 3**3 - 1


def test_orthogonalising_keeps_the_directions_and_levels_the_singular_values():
    matrices = torch.randn(2, 16, 16, generator=torch.Generator().manual_seed(0)) + 4 * torch.eye(16)
    left, _, right = torch.linalg.svd(matrices)
    levelled = left.mT @ orthogonalise(matrices, torch.float32) @ right.mT
    diagonal = levelled.diagonal(dim1=1, dim2=2)
    assert ((diagonal > 0.6) & (diagonal < 1.3)).all()
    torch.testing.assert_close(levelled, diagonal.diag_embed(), atol=1e-3, rtol=0)


def test_a_restored_model_gives_the_same_answers(penguins, penguins_model):
    restored = Model.restore(*penguins_model.dump(), device="cpu")
    assert restored.score(penguins).equals(penguins_model.score(penguins))
    assert restored.card == penguins_model.card


def test_too_few_rows_are_refused():
    with pytest.raises(InputError, match="at least 5 rows, got 3"):
        fit(curved(3, 0)[0])


def test_distilling_sharpens_the_trunk_and_leaves_the_joint_as_it_was():
    rows, test = curved(3000, 0)[0], curved(2000, 1)[0]
    recipe = {"schedule": {"steps": 150, "complete_share": 1}}
    likelihood = eager(fit(rows, TrainOptions(recipe=recipe, device="cpu")))
    encoded = likelihood.table.encode(likelihood.table.parse(test))
    given = np.array([[False], [True]]).repeat(test.height, axis=1)

    def scores():
        return likelihood.terms(encoded), likelihood.terms(encoded, given)[0].mean()

    joint, first_given_second = scores()
    distil(likelihood, spare_steps=200, seconds=None, seed=0)
    np.testing.assert_allclose(scores()[0], joint, atol=1e-3)
    assert scores()[1] > max(first_given_second, joint[0].mean()) + 0.2
