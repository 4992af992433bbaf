"""Each measurement against a generator whose answer is known."""

import datetime as dt
import re

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import average_precision_score, roc_auc_score

from densor.evaluation.baseline import independent_log_prob
from densor.evaluation.classifier import separation, separation_auc
from densor.evaluation.copying import nearer_training, nearest_distance, positions
from densor.evaluation.detection import alpha_level, detection
from densor.evaluation.fidelity import Distance, column_fit, cramers_v, pair_fits
from densor.evaluation.figures import Figure
from densor.evaluation.page import Scale
from densor.evaluation.period import in_trained_period
from densor.schemas.errors import InputError
from densor.schemas.layout import OMITTED
from densor.schemas.options import TrainOptions
from densor.tables.inference import infer_table
from densor.tables.labelling import ANOMALY, NORMAL, UNKNOWN, Labelling


def orders(rows, seed):
    rng = np.random.default_rng(seed)
    size = rng.normal(size=rows)
    return pl.DataFrame(
        {
            "size": size,
            "weight": 3 * size + rng.normal(size=rows),
            "items": rng.poisson(3, rows),
            "shop": pl.Series(rng.choice(["a", "b", "c"], rows, p=[0.5, 0.3, 0.2])).replace("c", None),
        }
    )


@pytest.fixture(scope="module")
def table():
    return infer_table(orders(2000, 0), TrainOptions())


def test_fresh_rows_are_no_nearer_the_training_rows(table):
    train, held_out, fresh = (table.parse(orders(n, seed)) for seed, n in enumerate([9000, 1000, 2000]))
    assert nearer_training(train, held_out, fresh, table, np.random.default_rng(0)) == pytest.approx(
        0.5, abs=0.05
    )


def test_blurred_copies_are_nearer_the_training_rows(table):
    rng = np.random.default_rng(0)
    train, held_out = (table.parse(orders(500, seed)) for seed in (1, 2))
    copies = train + np.array([[0.003], [0.01], [0], [0]]) * rng.normal(size=train.shape)
    assert nearer_training(train, held_out, copies, table, rng) > 0.95


def test_ties_count_half(table):
    same = table.parse(orders(1, 0)).repeat(30, axis=1)
    assert nearer_training(same, same, same, table, np.random.default_rng(0)) == 0.5


def test_labels_and_empty_cells_are_all_equally_far():
    row, others = np.array([[0.0], [5.0]]), np.array([[1, 9, np.nan, 0], [5, 5, 5, np.nan]])
    placed, *rest = positions([row, *np.split(others, 4, axis=1)], [True, False])
    distances = {int(nearest_distance(placed, other)[0]) for other in rest}
    assert len(distances) == 1
    assert distances != {0}


def test_classifier_is_at_chance_for_one_generator_and_sees_lost_dependence():
    real, same = orders(600, 1), orders(600, 2)
    assert separation_auc(real, same) == pytest.approx(0.5, abs=0.06)
    assert separation_auc(real, same.with_columns(pl.col("weight").shuffle(0))) > 0.75


def test_classifier_sees_weekdays_beside_many_labels_and_an_empty_column():
    days = pl.datetime_range(dt.datetime(2020, 1, 1), dt.datetime(2021, 12, 31), "1d", eager=True)
    rows = pl.DataFrame({"at": days, "note": None}).with_columns(code=pl.int_range(pl.len()).cast(pl.String))
    weekdays, weekends = rows.filter(days.dt.weekday() <= 5), rows.filter(days.dt.weekday() > 5)
    assert separation_auc(weekdays, weekends) > 0.99


def test_baseline_reaches_the_sum_of_the_true_marginals(table):
    frame = orders(8000, 1)
    truth = (
        stats.norm.logpdf(frame["size"])
        + stats.norm.logpdf(frame["weight"], scale=10**0.5)
        + stats.poisson.logpmf(frame["items"], 3)
        + np.log(frame["shop"].fill_null("c").replace_strict({"a": 0.5, "b": 0.3, "c": 0.2}).to_numpy())
    )
    found = independent_log_prob(table.encode(table.parse(frame)), table.layout, np.random.default_rng(0))
    assert -0.06 < found.mean() - truth.mean() < 0.005


def test_baseline_is_finite_for_far_and_empty_cells(table):
    records = [{"size": 1e300, "weight": None, "items": 10**9, "shop": "new"}, {"size": 0}]
    encoded = table.encode(table.parse(records))
    assert np.isfinite(independent_log_prob(encoded, table.layout, np.random.default_rng(0))).all()


def fit_of(table, name, *frames):
    return column_fit(table.columns[index := table.index(name)], *(table.parse(f)[index] for f in frames))


def test_bins_of_small_numbers_latitudes_and_epoch_times_can_be_read():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "dose": rng.normal(2e-4, 2e-5, 900),
            "latitude": rng.normal(40.7512, 0.0001, 900),
            "seen": 1_700_000_000 + rng.integers(0, 10**7, 900),
        }
    )
    table = infer_table(frame, TrainOptions(types={"seen": "timestamp"}))
    for name, pattern in zip(frame.columns, (r"0\.000\d{1,4}", r"40\.75\d{0,5}", r"202.-..-.."), strict=True):
        bins = fit_of(table, name, frame, frame).bins
        assert len(set(bins)) == len(bins)
        assert all(re.fullmatch(pattern, text) for text in bins), bins


def test_another_period_moves_by_weeks_and_loses_what_cannot():
    def accounts(start):
        days = pl.Series((start + np.random.default_rng(0).integers(0, 700, 900)).astype("datetime64[D]"))
        ended = days.shuffle(1).scatter(range(300), dt.date(9999, 12, 31))
        return pl.DataFrame(
            {"opened": days, "year": days.dt.year(), "ended": ended, "size": orders(900, 1)["size"]}
        )

    table = infer_table(accounts(19_000), TrainOptions())
    trained, later = table.parse(accounts(19_000)), table.parse(accounts(20_000))
    assert in_trained_period(table, trained, trained)[1:] == ([], [])
    cells, moved, omitted = in_trained_period(table, later, trained)
    assert (moved, omitted) == ([0, 2], [1])
    assert trained[0].min() <= cells[0].min() < cells[0].max() <= trained[0].max()
    assert not ((cells[0] - later[0]) % (7 * 86_400)).any()
    assert (cells[1] == OMITTED).all()
    assert (cells[2, :300] == later[2, :300]).all()


def test_column_distance_is_the_share_of_rows_that_moved(table):
    frames = [orders(100, 1).with_columns(shop=pl.Series(["a"] * n + [None] * (100 - n))) for n in (80, 50)]
    fit = fit_of(table, "shop", *frames)
    assert (fit.bins, fit.real, fit.synthetic, fit.empty) == (["a"], [0.8], [0.5], (0.2, 0.5))
    assert fit.distance.total_variation == pytest.approx(0.3)


def test_chance_is_the_mean_distance_between_samples_of_one_distribution():
    draws = np.random.default_rng(0).multinomial(500, [0.5, 0.3, 0.15, 0.05], (1000, 2)) / 500
    distances = [Distance(*pair, 500) for pair in draws]
    found, chance = np.mean([(each.total_variation, each.chance) for each in distances], axis=0)
    assert found == pytest.approx(chance, rel=0.05)
    assert np.mean([each.is_beyond_chance for each in distances]) == pytest.approx(0.05, abs=0.02)


def test_small_counts_get_a_bin_each(table):
    frame = orders(3000, 1)
    fit = fit_of(table, "items", frame, frame)
    assert fit.bins[:4] == ["0", "1", "2", "3"]
    assert fit.real[:4] == [(frame["items"] == count).mean() for count in range(4)]


def test_pairs_show_lost_dependence_that_columns_do_not(table):
    frame = orders(3000, 1)
    real, shuffled = map(table.parse, (frame, frame.with_columns(pl.col("weight").shuffle(0))))
    assert column_fit(table.columns[1], real[1], shuffled[1]).distance.total_variation == 0
    worst = max(pair_fits(table, [0, 1, 2, 3], real, shuffled), key=lambda pair: pair.distance.excess)
    assert worst.names == ("size", "weight")
    assert worst.dependence > 0.5 > 0.1 > cramers_v(worst.synthetic)


@pytest.mark.parametrize("seed", range(5))
def test_cramers_v_agrees_with_scipy(seed):
    counts = np.random.default_rng(seed).integers(1, 50, (3, 2 + seed))
    assert cramers_v(counts / counts.sum()) == pytest.approx(stats.contingency.association(counts))


def test_alerts_precision_and_recall_by_hand():
    p_value = np.array([0.0005, 0.005, 0.02, 0.03, 0.5, 0.9, 0.9, 0.9])
    labels = np.array([ANOMALY, NORMAL, ANOMALY, UNKNOWN, ANOMALY, NORMAL, NORMAL, NORMAL])
    _, *figures = alpha_level(0.05, p_value, labels)
    assert [figure.value for figure in figures] == pytest.approx([5000, 1 / 4, 2 / 3, 2 / 3])
    assert alpha_level(0.0001, p_value, labels).precision is None


@pytest.mark.parametrize("seed", range(5))
def test_ranking_agrees_with_scikit_learn_despite_ties(seed):
    rng = np.random.default_rng(seed)
    is_anomaly = rng.random(300) < 0.1
    risk = rng.normal(is_anomaly).round(seed // 2)
    found = detection(risk, is_anomaly, rng)
    assert found.auroc.value == pytest.approx(roc_auc_score(is_anomaly, risk))
    assert found.average_precision.value == pytest.approx(average_precision_score(is_anomaly, risk))


@pytest.mark.parametrize(("count", "total"), [(0, 50), (3, 1000), (40, 90), (20, 20)])
def test_the_range_of_a_share_is_wilsons(count, total):
    wilson = stats.binomtest(count, total).proportion_ci(method="wilson")
    assert Figure.share(count, total)[1:] == pytest.approx(tuple(wilson), abs=1e-4)


@pytest.mark.parametrize("anomalies", [4, 40])
def test_the_ranges_of_a_ranking_hold_the_truth(anomalies):
    rng = np.random.default_rng(0)
    is_anomaly = np.arange(500) < anomalies
    many = np.tile(is_anomaly, 1000)
    risk = rng.normal(2 * many)
    truths = stats.norm.cdf(2**0.5), average_precision_score(many, risk)
    trials = [detection(rng.normal(2 * is_anomaly), is_anomaly, rng)[2:] for _ in range(40)]
    for truth, figures in zip(truths, zip(*trials, strict=True), strict=True):
        assert sum(figure.low <= truth <= figure.high for figure in figures) >= 36
        assert np.mean([figure.high - figure.low for figure in figures]) < 2 / anomalies**0.5


def test_the_classifier_gains_nothing_by_recognising_people():
    people = np.arange(600) // 10
    real, same = (orders(60, seed)[people] for seed in (1, 2))
    assert separation_auc(real, same) > 0.95
    found = separation(real, same, [people, people], seed=0)
    assert found.low < 0.5 < found.high < 0.8


@pytest.mark.parametrize(
    "values",
    [[1, 0, None], [1.0, 0.0, np.nan], [True, False, None], ["Yes", "no", "?"], [" 1.0", "FALSE", ""]],
)
def test_usual_spellings_of_a_label(values):
    verdicts = Labelling.choose("y", None, {}, ["y"]).verdicts(pl.DataFrame({"y": values}))
    assert verdicts.tolist() == [ANOMALY, NORMAL, UNKNOWN]


def test_other_labels_need_a_value_unless_training_named_the_normal_one():
    frame = pl.DataFrame({"y": ["ok", "fraud", "theft"]})
    with pytest.raises(InputError, match=r"holds 'ok'.*--label y=VALUE"):
        Labelling.choose("y", None, {}, ["y"]).verdicts(frame)
    assert Labelling.choose("y", "fraud", {}, ["y"]).verdicts(frame).tolist() == [NORMAL, ANOMALY, NORMAL]
    assert Labelling.choose("y", None, {"y": "ok"}, ["y"]).verdicts(frame).tolist() == [
        NORMAL,
        ANOMALY,
        ANOMALY,
    ]


@pytest.mark.parametrize("seed", range(20))
def test_an_axis_covers_its_values_in_a_few_ticks(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(rng.normal(scale=100), 10 ** rng.uniform(-3, 3), rng.integers(1, 5)).tolist()
    scale = Scale.covering(values)
    assert 2 <= len(scale.ticks) <= 7
    assert all(0 <= scale.percent(value) <= 100 for value in values)
