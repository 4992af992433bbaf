"""densor evaluate, from a file to the figures and the page."""

import re

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from densor.cli.main import run
from densor.evaluation.measure import evaluate
from densor.registry.store import Registry
from densor.schemas.errors import InputError
from densor.schemas.options import TrainOptions
from densor.training.fit import fit

MARKUP = '"><script>alert(1)</script>'


def payments(rows, seed, frauds=0):
    """The fee follows the amount, except in the first `frauds` rows."""
    rng = np.random.default_rng(seed)
    amount, is_fraud = rng.normal(100, 20, rows), np.arange(rows) < frauds
    return pl.DataFrame(
        {
            "amount": amount.round(2),
            "fee": (amount / 10 + rng.normal(0, 0.2, rows) + 3 * is_fraud).round(2),
            MARKUP: rng.choice([MARKUP, "web"], rows),
            "at": (1_700_000_000 + rng.integers(0, 10**7, rows))
            .astype("datetime64[s]")
            .astype("datetime64[ms]"),
            "fraud": is_fraud.astype(int),
        }
    )


@pytest.fixture(scope="module")
def model():
    return fit(
        payments(4000, 0, 40), TrainOptions(normal={"fraud": "0"}, recipe={"schedule": {"steps": 150}})
    )


@pytest.fixture(scope="module")
def held_out():
    return payments(600, 1, 30).reverse()


@pytest.fixture(scope="module")
def evaluation(model, held_out):
    return evaluate(model, held_out, "fraud")


@pytest.fixture
def command(model, held_out, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Registry().register("payments", model)
    held_out.write_csv("held_out.csv")

    def call(*arguments):
        with pytest.raises(SystemExit) as stop:
            run(["evaluate", "payments", *arguments])
        return stop.value.code, "".join(capsys.readouterr())

    return call


def test_likelihood_is_of_the_normal_rows_and_beats_independent_columns(model, held_out, evaluation):
    expected = model.log_prob(held_out.filter(fraud=0)).mean()
    assert evaluation.log_likelihood == pytest.approx(expected, abs=1e-3)
    assert evaluation.log_likelihood > evaluation.independent_log_likelihood + 1
    assert evaluation.calibration.rows == 570


def test_detection_ranks_by_the_risk_that_scoring_gives(model, held_out, evaluation):
    expected = roc_auc_score(held_out["fraud"], model.score(held_out)["risk"])
    assert evaluation.detection.auroc == pytest.approx(expected, abs=1e-3)
    assert expected > 0.95


def test_unusual_rows_keep_their_place_across_batches(model, held_out, evaluation):
    risk = model.score(held_out)["risk"]
    assert [case.risk for case in evaluation.unusual] == pytest.approx(
        risk.sort(descending=True)[:20], rel=1e-3
    )
    for case in evaluation.unusual:
        assert case.record == held_out.row(case.row, named=True)
    assert evaluation.unusual[0].reasons[0]["column"] in ("fee", "amount")


def test_a_column_absent_from_the_file_is_marginalised_and_named(model, held_out):
    found = evaluate(model, held_out.drop("fee", "fraud"))
    assert found.detection is None
    assert [column.name for column in found.columns] == ["amount", MARKUP, "at"]
    assert "fee" in next(found.notices)


def test_labels_spelt_otherwise_than_in_training_are_named(model, held_out, evaluation):
    found = evaluate(model, held_out.head(100).with_columns(pl.col(MARKUP) + "."))
    assert list(found.notices) == [
        f"100% of values in {MARKUP!r} are new to the model. Are they spelt as in training?"
    ]
    assert list(evaluation.notices) == []


def test_a_label_that_the_model_learned_is_hidden_from_it(penguins_model, penguins):
    found = evaluate(penguins_model, penguins, "species=Chinstrap")
    blind = penguins_model.score(penguins.drop("species"))["risk"]
    assert found.detection.auroc == pytest.approx(
        roc_auc_score(penguins["species"] == "Chinstrap", blind), abs=1e-3
    )
    assert found.compared_rows == penguins.height
    assert "as many rows as the training data" in next(found.notices)


def test_a_bad_cell_is_placed_in_the_whole_file(model, held_out):
    broken = held_out.with_columns(held_out["fee"].cast(pl.String).scatter(500, "abc"))
    with pytest.raises(InputError, match="record 501, column 'fee'"):
        evaluate(model, broken)


def test_the_command_prints_figures_and_writes_a_page_that_stands_alone(command, evaluation, tmp_path):
    status, printed = command("held_out.csv", "--label", "fraud=1", "-o", "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert status == 0
    for figure in (
        evaluation.detection.auroc,
        evaluation.detection.average_precision,
        evaluation.log_likelihood,
    ):
        assert f"{figure:.3f}" in printed
        assert f"{figure:.3f}" in page
    assert "&lt;script&gt;" in page
    assert not re.search(r'<script|src=|url\(|href="[^#]', page)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["held_out.csv", "--label", "frod"], "did you mean 'fraud'"),
        (["held_out.csv", "--label", "fraud=7"], "no row is an anomaly"),
        (["held_out.csv", "-o", "held_out.csv"], "end its name in .html"),
        (["short.csv", "-o", "report.html"], "at least 20 normal rows, and the data has 5"),
        (["empty.csv", "-o", "report.html"], "at least 20 normal rows, and the data has 0"),
    ],
)
def test_refusals_are_one_line_and_write_nothing(command, held_out, tmp_path, arguments, message):
    held_out.head(5).write_csv("short.csv")
    held_out.clear().write_csv("empty.csv")
    status, printed = command(*arguments)
    assert (status, printed.count("\n")) == (1, 1)
    assert message in printed
    assert not (tmp_path / "report.html").exists()


def test_a_later_period_is_judged_like_the_trained_one(model, held_out, evaluation):
    later = evaluate(model, held_out.with_columns(pl.col("at").dt.offset_by("30w")), "fraud")
    assert (evaluation.moved, later.moved) == ([], ["at"])
    assert later.log_likelihood == pytest.approx(evaluation.log_likelihood, abs=0.1)
    assert later.separation_auc == pytest.approx(evaluation.separation_auc, abs=0.08)
