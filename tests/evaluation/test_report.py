"""densor evaluate, from a file to the figures and the page."""

import re
import shutil

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import sync_playwright
from sklearn.metrics import roc_auc_score

import densor
from densor.cli.main import run
from densor.evaluation.findings import Grade
from densor.evaluation.fit_check import fit_findings
from densor.evaluation.measure import measure
from densor.evaluation.report import evaluate
from densor.model import Model
from densor.registry.store import Registry
from densor.schemas.errors import InputError
from densor.schemas.options import TrainOptions
from densor.training.fit import fit
from tests.evaluation.payments import MARKUP, payments


@pytest.fixture(scope="module")
def model():
    return fit(
        payments(4000, 0, 40), TrainOptions(normal={"fraud": "0"}, recipe={"schedule": {"steps": 400}})
    )


@pytest.fixture(scope="module")
def held_out():
    return payments(600, 1, 30).reverse()


@pytest.fixture(scope="module")
def evaluation(model, held_out):
    return measure(model, held_out, "fraud")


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
    assert evaluation.log_likelihood.value == pytest.approx(expected, abs=1e-3)
    assert evaluation.log_likelihood.value > evaluation.independent_log_likelihood.value + 1
    assert evaluation.normal_rows == 570


def test_detection_ranks_by_the_risk_that_scoring_gives(model, held_out, evaluation):
    expected = roc_auc_score(held_out["fraud"], model.score(held_out)["risk"])
    assert evaluation.detection.auroc.value == pytest.approx(expected, abs=1e-3)
    assert expected > 0.95


def test_look_alikes_are_folded_and_rows_keep_their_place_across_batches(model, held_out, monkeypatch):
    monkeypatch.setattr("densor.evaluation.measure.batch_rows", lambda _: 256)
    burst = pl.concat([held_out.head(1)] * 25).with_columns(amount=900.0 + pl.int_range(25) / 10)
    rows = pl.concat([held_out[:300], burst, held_out[300:]])
    unusual, risk = measure(model, rows, "fraud").unusual, model.score(rows)["risk"]
    assert [case.look_alikes for case in unusual if case.record["amount"] >= 900] == [24]
    assert unusual[0].risk == pytest.approx(risk.max(), rel=1e-3)
    for case in unusual:
        assert case.record == rows.row(case.row, named=True)
        assert case.risk == pytest.approx(risk[case.row], rel=1e-3)
    assert unusual[0].reasons[0]["column"] in ("fee", "amount")


def test_a_column_absent_from_the_file_is_marginalised_and_named(model, held_out):
    found = measure(model, held_out.drop("fee", "fraud"))
    assert (found.detection, found.drifted) == (None, [])
    assert {column.name for column in found.columns} == {"amount", MARKUP, "at"}
    assert "fee" in next(found.notices)


def test_a_good_model_is_sound_for_both_uses(model, held_out):
    report = evaluate(model, held_out, "fraud")
    assert (report.scoring.grade, report.synthetic.grade) == (Grade.SOUND, Grade.SOUND)
    assert fit_findings(model) == []


@pytest.mark.parametrize(
    ("change", "grade", "cause"),
    [
        (lambda rows: rows.with_columns(pl.col("amount") + 30), Grade.NOT_TO_BE_USED, "drifted.*in amount"),
        (
            lambda rows: rows.with_columns(pl.col("fee").shuffle(0)),
            Grade.NOT_TO_BE_USED,
            "1% is expected|fee",
        ),
        (lambda rows: rows.with_columns(pl.col(MARKUP) + "."), Grade.NOT_TO_BE_USED, '100% of "><script>'),
        (lambda rows: rows.head(100), Grade.DOUBTFUL, "100 normal rows are too few"),
    ],
    ids=["shifted", "unrelated", "respelt", "few"],
)
def test_a_file_that_does_not_fit_gets_a_verdict_with_its_cause(model, held_out, change, grade, cause):
    report = evaluate(model, change(held_out.filter(fraud=0)))
    for verdict in (report.scoring, report.synthetic):
        assert verdict.grade == grade
        assert re.search(cause, str(verdict))
        assert verdict.findings[0].advice


def test_labels_that_the_score_cannot_find_count_against_it(model):
    rows = payments(3000, 2).with_columns(fraud=pl.int_range(3000) % 10 == 0)
    assert "Scoring: not to be used\n- It does not find" in str(evaluate(model, rows, "fraud"))


def test_an_excess_of_alerts_at_a_small_alpha_is_noted(model):
    verdict = evaluate(model, payments(4000, 3, 45).drop("fraud")).scoring
    assert verdict.grade == Grade.SOUND
    assert re.search(r"At alpha 0.001, 1\.\d% are flagged", str(verdict))


def with_card(model, **changes):
    return Model(model.likelihood, model.detector, model.card.model_copy(update=changes))


def test_a_model_that_copies_is_not_to_be_shared(model, held_out):
    copier = with_card(model, metrics=model.card.metrics | {"nearer_training": 0.95})
    report = evaluate(copier, held_out)
    assert (report.scoring.grade, report.synthetic.grade) == (Grade.SOUND, Grade.NOT_TO_BE_USED)


@pytest.mark.parametrize(
    ("options", "advice"),
    [({"recipe": {"schedule": {"steps": 1}}}, "more steps"), ({"max_time": 0.01}, "--max-time")],
)
def test_a_fit_that_was_cut_short_says_so(options, advice):
    [finding] = fit_findings(densor.fit(payments(2500, 0), ignore=["fraud", "at"], **options))
    assert finding.grade == Grade.NOT_TO_BE_USED
    assert advice in finding.advice


def test_one_step_is_not_to_be_used_even_where_its_figures_pass(model, held_out):
    report = evaluate(with_card(model, curve=[model.card.curve[0].model_copy(update={"step": 1})]), held_out)
    assert (report.scoring.grade, report.synthetic.grade) == (Grade.NOT_TO_BE_USED, Grade.NOT_TO_BE_USED)


def test_a_model_that_knows_no_dependence_is_doubted(model, held_out):
    [finding] = fit_findings(with_card(model, metrics=model.card.metrics | {"gain": 0.01}))
    assert "learned little" in finding.why
    assert "learned little" in str(evaluate(model, held_out.drop("fee", "fraud")).scoring)


def test_a_label_that_the_model_learned_is_hidden_and_alpha_still_holds():
    learned = densor.fit(payments(6000, 0, 300), ignore=["at"], recipe={"schedule": {"steps": 300}})
    rows = payments(8000, 1, 400)
    report = evaluate(learned, rows.rename(str.upper), "FRAUD")
    found, blind = report.figures, learned.score(rows.drop("fraud"))
    assert found.detection.auroc.value == pytest.approx(roc_auc_score(rows["fraud"], blind["risk"]), abs=1e-3)
    assert found.levels[0.01].false_alarms.value == pytest.approx(blind["anomaly"][400:].mean(), abs=1e-3)
    assert found.levels[0.01].false_alarms.value < 0.015
    assert found.levels[0.01].alerts.value < 180
    assert (found.compared_rows, found.drifted, found.absent) == (8000, [], [])
    assert "learned fraud as a column" in str(report.scoring)


def test_the_training_file_is_suspected(penguins_model, penguins):
    assert "as many rows as the training data" in str(evaluate(penguins_model, penguins).synthetic)


def test_a_bad_cell_is_placed_in_the_whole_file(model, held_out):
    broken = held_out.with_columns(held_out["fee"].cast(pl.String).scatter(500, "abc"))
    with pytest.raises(InputError, match="record 501, column 'fee'"):
        measure(model, broken)


def test_the_command_prints_figures_and_writes_a_page_that_stands_alone(command, evaluation, tmp_path):
    status, printed = command("held_out.csv", "--label", "fraud=1", "-o", "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert status == 0
    for figure in (
        evaluation.detection.auroc.value,
        evaluation.detection.average_precision.value,
        evaluation.log_likelihood.value,
    ):
        assert f"{figure:.3f}" in printed
        assert f"{figure:.3f}" in page
    for text in ("Scoring: sound", "Synthetic data: sound", "in 10,000 rows"):
        assert text in printed
        assert text in page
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
    later = measure(model, held_out.with_columns(pl.col("at").dt.offset_by("30w")), "fraud")
    assert (evaluation.moved, later.moved) == ([], ["at"])
    assert later.log_likelihood.value == pytest.approx(evaluation.log_likelihood.value, abs=0.1)
    assert later.separation.value == pytest.approx(evaluation.separation.value, abs=0.08)


@pytest.fixture
def phone():
    """Opens a page on a narrow screen. Nothing on it may be wider than that, or fetched."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium") or pytest.skip("needs chromium")
        )
        page = browser.new_page(viewport={"width": 340, "height": 700})
        page.on("console", lambda message: pytest.fail(message.text))

        def open_page(html):
            page.set_content(html)
            edges = page.locator("td, p, summary, img").evaluate_all(
                "all => all.map((each) => each.getBoundingClientRect().right)"
            )
            assert max(edges) <= page.evaluate("document.documentElement.scrollWidth") <= 340
            return page

        yield open_page


def test_on_a_phone_the_verdicts_come_first_and_no_reason_is_cut_off(phone, model, held_out):
    page = phone(evaluate(model, held_out, "fraud").html())
    assert page.locator("h2").all_inner_texts()[:2] == ["Scoring: sound", "Synthetic data: sound"]
    assert re.match("fee is|amount is", page.locator(".reason").first.inner_text())


def test_images_are_shown_as_pictures(phone):
    images = np.random.default_rng(0).integers(0, 256, (200, 2, 3), dtype=np.uint8)
    recipe = {"architecture": {"width": 8, "depth": 1}, "schedule": {"steps": 5}}
    report = evaluate(densor.fit(images, valid=images, family="nits-conv", recipe=recipe), images[:50])
    page = phone(report.html())
    shown = page.locator("#unusual img").first.evaluate(
        """image => {
            const canvas = new OffscreenCanvas(3, 2).getContext("2d");
            canvas.drawImage(image, 0, 0);
            return [...canvas.getImageData(0, 0, 3, 2).data];
        }"""
    )
    expected = images[report.figures.unusual[0].row].ravel().astype(float) - images.min()
    assert shown[::4] == pytest.approx(255 * expected / np.ptp(images), abs=0.51)
    assert page.locator(".gallery img").count() == 48
    assert "[[" not in page.inner_text("body")
