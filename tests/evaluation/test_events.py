"""The report on a model of events."""

import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import densor
from densor.anomaly import Detector
from densor.evaluation.findings import Grade
from densor.evaluation.report import evaluate
from densor.queries.likelihood import Likelihood
from tests.evaluation.payments import customers

SMALL = {"architecture": {"width": 32, "depth": 1}, "schedule": {"steps": 300}}


@pytest.fixture(scope="module")
def periods():
    rows = customers()
    return rows[:6000], rows[6000:]


@pytest.fixture(scope="module")
def model(periods):
    options = {"label": "fraud", "label_delay": "2d", "recipe": SMALL}
    model = densor.fit(periods[0], entity="customer", **options)
    # Compiling its two samplers would take longer than all these tests.
    eager = Likelihood(model.table, model.likelihood.density, model.likelihood.runner.eager())
    return densor.Model(eager, Detector.restore(eager, *model.detector.dump()), model.card)


@pytest.fixture(scope="module")
def report(model, periods):
    return evaluate(model, periods[1], history=periods[0])


def test_rows_are_judged_given_their_history_and_by_the_models_own_label(model, periods, report):
    earlier, later = periods
    auroc = roc_auc_score(later["fraud"], model.score(later, history=earlier)["risk"])
    assert report.figures.detection.auroc.value == pytest.approx(auroc, abs=1e-4)
    assert report.figures.gain.low > 0.3  # The customer's habit is all there is to learn.


def test_files_give_the_same_figures_as_frames(model, periods, report, tmp_path):
    for name, rows in zip("ab", periods, strict=True):
        rows.write_csv(tmp_path / f"{name}.csv")
    streamed = evaluate(model, tmp_path / "b.csv", history=tmp_path / "a.csv").figures
    assert streamed.levels == report.figures.levels
    assert streamed.gain == pytest.approx(report.figures.gain)


def test_only_the_files_own_columns_are_compared_and_time_is_not_taken_for_copying(report):
    assert {column.name for column in report.figures.columns} == {"time", "amount"}
    assert report.figures.copying.value == pytest.approx(0.5, abs=0.07)
    assert "whole histories are untested" in report.html()
    assert "Mean log-probability, given time and history" in report.html()


def test_a_file_without_history_is_doubted(model, periods, report):
    verdict = evaluate(model, periods[1]).scoring
    assert verdict.grade >= Grade.DOUBTFUL
    assert "--history" in str(verdict)
    assert "--history" not in str(report)


@pytest.mark.parametrize(("factor", "moved"), [(1, []), (3, ["amount"])])
def test_a_growing_history_is_no_drift_but_larger_amounts_are(model, periods, factor, moved):
    earlier, later = periods
    cells = model.parse(later.with_columns(pl.col("amount") * factor), earlier)
    found = model.drift_report(model.detector.drift.count(cells, model.score_cells(cells).p_value))
    assert ([column.name for column in found.columns if column.moved], found.drifted) == (moved, bool(moved))


def test_a_lost_entity_is_drift_under_its_own_name(model, periods):
    cells = model.parse(periods[1].drop("customer"))
    found = model.drift_report(model.detector.drift.count(cells, model.score_cells(cells).p_value))
    assert {c.name: c.moved for c in found.columns} == {"customer": True, "time": False, "amount": False}
