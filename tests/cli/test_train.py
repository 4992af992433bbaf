"""`densor train`, on a table of payments."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from densor.registry.store import Registry
from densor.schemas.options import TrainOptions
from densor.training.inheritance import inheritable, layered

ROWS = 2400
TRAIN = ("train", "payments.csv", "--name", "pay", "--recipe", "quick.toml")


@pytest.fixture
def payments(densor):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "payment_id": [f"p{row:05}" for row in range(ROWS)],
            "[red]shop\x1b[2J": [f"rare {row}" if row < 120 else f"shop {row % 3}" for row in range(ROWS)],
            "amount": rng.lognormal(3, 1, ROWS).round(2),
            "till": rng.integers(1, 40, ROWS),
            "note": rng.choice(["a", "b"], ROWS),
            "fraud": (np.arange(ROWS) >= ROWS - 100).astype(int),
        }
    )
    frame.write_csv("payments.csv")
    Path("quick.toml").write_text("[schedule]\nsteps = 5\n")
    return frame


def test_train_explains_what_it_found(densor, payments):
    out = densor(*TRAIN).out
    stored = Registry().resolve("pay")
    for column in stored.table().describe()[1:]:
        [line] = [line for line in out.splitlines() if line.startswith(f"{column['name']} ")]
        assert column["kind"] in line
        assert column["reason"] in line
    assert "Left out payment_id" in out
    assert "120 more pooled as rare (5% of rows)" in out
    assert "[red]shop\\x1b[2J" in out
    assert f"Held-out log-likelihood: {stored.card().metrics['log_likelihood']:.3f}" in out
    assert "pay@1 is live" in out


def test_retraining_inherits_and_waits_for_promotion(densor, payments):
    densor(*TRAIN, "--type", "till=category", "--ignore", "note", "--normal", "fraud=0")
    out = densor("train", "payments.csv", "--name", "pay", "--seed", 3).out
    assert "pay@1 is still live" in out
    assert "--ignore note --type till=category --normal fraud=0" in out
    first, second = Registry().resolve("pay@1"), Registry().resolve("pay@2")
    assert second.table().layout == first.table().layout
    assert second.card().rows == ROWS - 100
    assert second.card().options == first.card().options.model_copy(update={"seed": 3})
    assert second.card().architecture == first.card().architecture

    assert "pay@3 is live" in densor(*TRAIN, "--promote").out
    densor(*TRAIN, "--fresh")
    assert {"note", "fraud"} <= set(Registry().resolve("pay@4").table().names)


def test_promotion_is_refused_when_records_would_be_rejected(densor, refused, payments):
    densor(*TRAIN)
    payments.drop("note").write_csv("payments.csv")
    assert "would reject records" in refused(*TRAIN, "--promote")
    assert Registry().listing("pay").aliases == {"live": 1}
    densor("models", "promote", "pay@2", "--force")
    assert Registry().listing("pay").aliases == {"live": 2}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--name", "../up"], "cannot name a model"),
        (["--ignore", "amont"], "'amount'"),
        (["--type", "amount"], "--type takes COLUMN=VALUE"),
        (["--type", "amount=money"], "money"),
        (["--type", "note=real"], "column 'note': expected a number"),
        (["--normal", "fraud=maybe"], "fraud"),
        (["--max-time", "-1"], "max_time"),
        (["--timezone", "Mars/Olympus"], "Mars/Olympus"),
        (["--valid", "absent.csv"], "absent.csv: no such file"),
    ],
)
def test_a_bad_option_is_one_line_and_registers_nothing(refused, payments, arguments, cause):
    assert cause in refused(*TRAIN, *arguments)
    assert not Path("models").exists()


def test_an_ignored_column_stays_ignored_until_it_is_given_a_type():
    live = TrainOptions(ignore=("email", "age", "gone"), types={"gone": "real", "*": "real"}, device="cuda")
    below = inheritable(live, ["email", "age", "phone"])
    options = layered(below, TrainOptions(ignore=("phone",), types={"age": "integer"}))
    assert options == TrainOptions(ignore=("email", "phone"), types={"*": "real", "age": "integer"})


def test_a_recipe_is_inherited_within_its_family_only():
    live = inheritable(TrainOptions(recipe={"architecture": {"width": 8}}), [])
    deeper = layered(live, TrainOptions(recipe={"architecture": {"depth": 3}}))
    assert deeper.recipe.model_dump(exclude_unset=True) == {"architecture": {"width": 8, "depth": 3}}
    assert layered(live, TrainOptions(family="nade")).recipe.model_dump(exclude_unset=True) == {}
