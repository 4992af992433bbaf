"""Values, cells and variables map onto each other one to one."""

from datetime import datetime, timedelta
from decimal import Decimal, localcontext

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from densor.schemas.conditions import OneOf, Range, Rule
from densor.schemas.errors import InputError
from densor.schemas.layout import ABSENT, LOG_ZERO, OMITTED
from densor.schemas.options import TrainOptions
from densor.tables.inference import infer_table
from tests.small_models import decoded

RNG = np.random.default_rng(0)
ROWS = 2000


def infer(columns, **options):
    return infer_table(pl.DataFrame(columns), TrainOptions(**options))


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(1)
    start = np.datetime64("2024-03-01", "us") + rng.integers(60 * 86400, size=ROWS) * 10**6
    return pl.DataFrame(
        {
            "cents": np.where(rng.random(ROWS) < 0.5, 0, rng.lognormal(3, 1, ROWS).round(2)),
            "real": pl.Series(np.where(rng.random(ROWS) < 0.1, -1, rng.normal(size=ROWS))).scatter([1], None),
            "count": rng.poisson(3, ROWS),
            "country": ["ZW", *rng.choice(["US", "DE", "NA"], ROWS - 1)],
            "flag": rng.integers(2, size=ROWS),
            "start": start,
            "end": pl.Series(start + rng.integers(4000, size=ROWS) * 10**6).scatter([2, 3], None),
        }
    )


@pytest.fixture(scope="module")
def table(frame):
    return infer_table(frame, TrainOptions())


def encoded(table, **record):
    return table.encode(table.parse([record]))


def test_decoding_undoes_encoding(table, frame):
    cells = table.parse(frame)
    state, centre, *_ = table.encode(cells)
    back = decoded(table, state, centre)
    np.testing.assert_array_equal(back[[0, 2, 3, 4]], cells[[0, 2, 3, 4]])
    np.testing.assert_allclose(back[1], cells[1], atol=1e-6)
    np.testing.assert_array_equal(back[5] // 3600, cells[5] // 3600)
    np.testing.assert_array_equal(back[6] - back[5], cells[6] - cells[5])


def test_a_row_encodes_alike_alone_and_among_others(table, frame):
    cells = table.parse(pl.concat([frame] * 4))
    cells[0, 7000], cells[1, 7001], cells[5, 7002] = 1e300, OMITTED, np.nan
    together = table.encode(cells)
    for row in 0, 1, 2, 6999, 7000, 7001, 7002:
        for alone, whole in zip(table.encode(cells[:, [row]]), together, strict=True):
            np.testing.assert_array_equal(alone[:, 0], whole[:, row])


def test_a_few_pandas_rows_read_as_many_do(table, frame):
    rows = frame.to_pandas().astype({"count": "Int64", "country": "category", "flag": bool})
    np.testing.assert_array_equal(table.parse(rows.head(5)), table.parse(frame)[:, :5])
    with pytest.raises(InputError, match="did you mean 'cents'"):
        table.parse(rows.head(1).rename(columns={"cents": "cent"}))


def test_cells_tile_the_axis(table):
    cells = np.full((7, 5000), OMITTED)
    cells[0] = np.arange(-1000, 4000) / 100
    _, centre, width, log_measure, *_ = table.encode(cells)
    np.testing.assert_allclose((centre + width / 2)[0, :-1], (centre - width / 2)[0, 1:], atol=2e-6)
    np.testing.assert_allclose((centre + width / 2)[0], table.columns[0].upper_edge(cells[0]), atol=2e-6)
    np.testing.assert_allclose(log_measure[0], np.log(width[0]), atol=1e-5)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_real_carries_its_jacobian_at_any_size(table, value):
    warp = table.columns[1].warp
    with localcontext(prec=60):
        u = (Decimal(value) - Decimal(warp.loc)) / Decimal(warp.scale)
        root = (1 + u * u).sqrt()
        z = (float((abs(u) + root).ln().copy_sign(u)) - warp.shift) / warp.spread
        log_slope = -float((root * Decimal(warp.scale * warp.spread)).ln())
    result = encoded(table, real=value)
    assert result.centre[1, 0] == pytest.approx(z, rel=1e-6, abs=1e-6)
    assert result.log_measure[1, 0] == pytest.approx(
        LOG_ZERO if value == -1 else log_slope, rel=1e-6, abs=1e-6
    )


def test_units_do_not_change_what_the_network_sees():
    metres = np.r_[RNG.lognormal(0, 1, 500).round(3), np.zeros(50)]
    tables = [(infer({"x": values}), values) for values in (metres, metres * 1000)]
    for a, b in zip(*(table.encode(values[None]) for table, values in tables), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5)


def test_unseen_states(table):
    unseen = lambda **record: [table.names[i] for i in encoded(table, **record).unseen.nonzero()[0]]  # noqa: E731
    assert unseen(cents=0.1 + 0.2, count=3.0, real=None, country="NA", end=None) == []
    assert unseen(cents=float(np.float32(123.45))) == []
    assert unseen(cents=1.234, count=None, country="ZZ", flag=2) == ["cents", "count", "country", "flag"]
    assert encoded(table, cents=1.234).centre[0, 0] == encoded(table, cents=1.23).centre[0, 0]
    assert encoded(table, count=None).state[2, 0] == ABSENT
    assert encoded(table, count=None).offset.sum() == pytest.approx(np.log(1e-6))
    assert encoded(table, country="ZZ").offset.sum() == pytest.approx(-np.log(2))


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"cents": "abc"}, "column 'cents': expected a number, got 'abc'"),
        ({"cents": True}, "expected a number"),
        ({"cents": 10**400}, "expected a finite number"),
        ({"cents": float("nan")}, "expected a finite number"),
        ({"country": ["US"]}, "expected a label"),
        ({"flag": "perhaps"}, "expected true or false"),
        ({"start": "2024-02-30"}, "expected a date"),
        ({"start": "01/02/2024"}, "day or the month first"),
        ({"start": "2024-03-01T10:00Z"}, "--timezone"),
        ({"Cent": 1}, "did you mean 'cents'"),
    ],
)
def test_bad_values_name_their_record_and_column(table, record, message):
    with pytest.raises(InputError, match=f"record 2, .*{message}"):
        table.parse([{}, record])


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.text("0123456789.,-+eE :/TZ$nN", max_size=12) | st.sampled_from(["inf", "nan", "1_0", "1,234"]),
    st.data(),
)
def test_a_column_reads_text_as_its_single_values_do(table, text, data):
    column = data.draw(st.sampled_from(table.columns))

    def outcome(parse):
        try:
            return repr(float(parse()))
        except InputError:
            return "refused"

    assert outcome(lambda: column.parse(text)) == outcome(lambda: column.parse_series(pl.Series([text]))[0])


def test_a_huge_vocabulary_has_few_classes_and_stays_normalised():
    table = infer({"shop": [f"s{n}" for n in RNG.zipf(1.2, 200_000) % 20_000]})
    column = table.columns[0]
    assert table.layout[0].classes <= 256 < 1000 < len(column.labels)
    encoded = table.encode(np.arange(len(column.labels), dtype=float)[None])
    state, offset = encoded.state, encoded.offset
    np.testing.assert_allclose(np.bincount(state[0], np.exp(offset[0])), 1)

    group = state[0, 300]
    drawn = decoded(table, np.full((1, 50_000), group), np.empty((0, 50_000)))[0]
    shares = np.bincount(drawn.astype(int), minlength=len(column.labels)) / len(drawn)
    np.testing.assert_allclose(shares, np.exp(offset[0]) * (state[0] == group), atol=0.005)

    region = table.region(0, OneOf(values=[column.labels[300]]))
    assert region.limits[0].classes[group] == pytest.approx(np.exp(offset[0, 300]))
    assert set(decoded(table, np.full((1, 99), group), np.empty((0, 99)), {0: region})[0]) == {300}


@pytest.mark.parametrize("zone", [None, "Asia/Kolkata"])
def test_the_moments_that_share_an_encoding_share_its_probability(zone):
    minutes = [datetime(1969, 12, 20) + timedelta(minutes=minute) for minute in range(30 * 24 * 60)]
    table = infer({"at": minutes}, timezone=zone)
    encoded = table.encode(table.parse(pl.DataFrame({"at": minutes})))
    state, centre, offset = encoded.state, encoded.centre, encoded.offset
    _, group = np.unique(np.r_[state, centre], axis=1, return_inverse=True)
    np.testing.assert_allclose(np.bincount(group, np.exp(offset[0])), 1)
    assert state[0].tolist() == [moment.weekday() for moment in minutes]
    assert state[1].tolist() == [moment.hour for moment in minutes]
    assert [variable.calendar for variable in table.layout] == [False, False, True]


def test_timezone_reads_the_clock_where_the_data_was_made():
    table = infer({"at": ["2024-01-10 09:00:01", "2024-07-10T07:00:01Z"]}, timezone="Europe/Paris")
    assert table.parse_value(0, "2024-07-10 09:00") == table.parse_value(0, "2024-07-10T07:00Z")
    assert encoded(table, at="2024-07-10T07:00Z").state[1, 0] == 9
    assert table.to_value(0, table.parse_value(0, "2024-03-31 02:30")) == "2024-03-31T03:30:00+02:00"
    with pytest.raises(InputError, match="--timezone"):
        infer({"at": ["2024-01-10 09:00", "2024-07-10T07:00Z"]})


def test_ranges_end_on_cell_edges_and_sets_merge_neighbours(table):
    column = table.columns[0]
    region = table.region(0, Range(min=0.295, max=0.1 + 0.7))
    assert region.spans.tolist() == [[0.3, 0.8]]
    np.testing.assert_allclose(region.limits[0].intervals, [column.to_z([0.295, 0.805])])
    assert region.limits[0].classes[1] == 0
    assert len(table.region(2, OneOf(values=[1, 2, 5])).limits[2].intervals) == 2
    assert (table.region(0, Range(min=1e9)) & table.trained_regions()[0]).is_empty


def test_a_range_of_times_limits_weekdays_and_hours(table):
    region = table.region(5, Range(min="2024-03-05 22:30", max="2024-03-06 01:00"))
    weekday, hour, _ = (region.limits[variable].classes for variable in table.variables_of(5))
    assert (np.flatnonzero(weekday).tolist(), np.flatnonzero(hour).tolist()) == ([1, 2], [0, 1, 22, 23])
    assert not region.exact
    np.testing.assert_allclose(hour[[22, 23, 0, 1]], [0.5, 1, 1, 1 / 3600])


def test_a_few_seconds_of_traffic_are_drawn_without_rejection():
    frame = pl.DataFrame({"at": [datetime(2024, 1, 1, 9, 59, 55) + timedelta(seconds=s) for s in range(10)]})
    table = infer_table(frame, TrainOptions())
    cells = table.parse(frame)
    state, centre, *_ = table.encode(np.tile(cells, 100))
    assert set(decoded(table, state, centre, table.trained_regions())[0]) == set(cells[0])


@pytest.mark.parametrize(
    ("column", "condition", "message"),
    [(0, Range(min=2, max=1), "above max"), (3, Range(min=1), "for labels use"), (3, "ZW", "not among")],
)
def test_impossible_conditions(table, column, condition, message):
    with pytest.raises(InputError, match=f"given: .*{message}"):
        table.region(column, condition, ("given",))


def test_rules_forgive_rounding_and_empty_cells(table):
    records = [{"cents": 0.1, "real": real, "flag": 1} for real in (0.2, 0.21, None)]
    cells = table.parse(records)

    def holds(op):
        return (
            table.comparison(Rule(left={"cents": 1, "real": 1}, op=op, right={"flag": 0.3}))
            .holds(cells)
            .tolist()
        )

    assert holds("==") == holds("<=") == [True, False, True]
    assert holds("!=") == holds(">") == [False, True, True]
    with pytest.raises(InputError, match="holds text"):
        table.comparison(Rule(left="country", op="<", right=1))
