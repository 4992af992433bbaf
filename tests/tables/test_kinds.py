"""Which kind each column gets, and what settles a doubt."""

import uuid
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from densor.schemas.errors import InputError, TooLargeError
from densor.schemas.options import TrainOptions
from densor.tables.inference import infer_table
from densor.tables.io.compact import concat_compactly
from densor.tables.labelling import is_normal
from densor.tables.output import Origin
from densor.tables.relations.invariants import Order
from densor.tables.table import Table

RNG = np.random.default_rng(0)


def infer(columns, inherit=None, **options):
    return infer_table(pl.DataFrame(columns), TrainOptions(**options), inherit)


def found(values, name="x", **options):
    table = infer({name: values, "other": ["a"] * len(values)}, **options)
    return (*table.left_out, *table.columns)[0]


def read(values, **options):
    table = infer({"x": values}, **options)
    return table.to_frame(table.parse(pl.DataFrame({"x": values})), Origin())["x"].to_list()


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["a", "b"] * 10, "category"),
        (["02116", "10001"] * 10, "category"),
        ([1234567890123456789, 1234567890123456790] * 10, "category"),
        ([None] * 5, "category"),
        ([True, False, None], "boolean"),
        (["Yes", "no", "YES"], "boolean"),
        ([0, 1, 1], "boolean"),
        ([0.0, 0.0], "boolean"),
        ([1, 2, 2, 7], "integer"),
        (["1.25", "NA", "3"], "decimal"),
        (RNG.normal(size=50), "real"),
        (RNG.normal(size=50).astype(np.float32), "real"),
        (RNG.normal(size=50).round(2).astype(np.float32), "decimal"),
        (["2024-01-31", "2024-02-01"], "date"),
        (["9:30", "17:45:10"], "time"),
        (["2024-01-31T10:00:00Z", "2024-02-01 11:30+01:00"], "timestamp"),
        (RNG.integers(1.7e9, 1.71e9, 50), "timestamp"),
        (["1.2.10", "1.3.11"] * 10, "category"),
        ([str(uuid.UUID(int=i)) for i in range(30)], "id"),
        (RNG.permutation(30) + 100, "id"),
        ([f"left a note about order {i}" for i in range(30)], "text"),
        ([[1], [2]], "ignored"),
    ],
)
def test_kind(values, kind):
    assert found(values).kind == kind


def test_a_name_tells_codes_and_times_from_amounts():
    values = [20240131, 20240201, 20240215] * 10
    kinds = {name: found(values, name).kind for name in ("storeId", "order_date", "paid")}
    assert kinds == {"storeId": "category", "order_date": "date", "paid": "integer"}


@pytest.mark.parametrize(
    ("values", "step"),
    [
        (np.arange(40) % 20 * 25, 25),
        (np.arange(40) * 0.05, 0.05),
        (np.arange(40) * 0.1 + 0.2 - 0.3, 0.1),
        ([0, 0, 5000], 1),
        (np.r_[RNG.normal(size=40), 1e9], 0),
        (RNG.normal(size=40) * 1e-200, 0),
        (RNG.normal(size=40) * 1e300, 0),
    ],
)
def test_step(values, step):
    assert found(values).step == step


def test_point_masses_are_the_spikes_that_several_rows_share():
    smooth = RNG.lognormal(4, 1, 5000).round(2)
    spikes = np.repeat([0, -1, 100, 9999.99, 12345.67], [3000, 200, 150, 40, 4])
    assert found(np.r_[smooth, spikes]).atoms == (-1, 0, 100, 9999.99)
    assert found(np.r_[smooth, spikes], types={"x": "real"}).atoms == ()


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ([" 1.5 ", "NA", "n/a", "-", "NULL", "?", "2e1"], [1.5, None, None, None, None, None, 20]),
        (["1,5", "1.234,25", "1.234"], [1.5, 1234.25, 1234]),
        (["1,234.5", "1,234", "1,234,567"], [1234.5, 1234, 1234567]),
        (["950", "1,234"], [950, 1234]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1 234,5", "1\u00a0000", "1'000.5"], [1234.5, 1000, 1000.5]),
        (["$1,200.50", "(3.00)", "\u22124", "5 €", "-$2"], [1200.5, -3, -4, 5, -2]),
        (["TRUE", "false", " True", "NA"], [True, False, True, None]),
        (["Male"] * 5 + ["male ", "MALE", "NA", "?"], ["Male"] * 7 + [None] * 2),
        (["Gen\u00e8ve"] * 5 + ["Gene\u0300ve"], ["Gen\u00e8ve"] * 6),
        (["1.5", "#DIV/0!", "07"], [1.5, None, 7]),
        (["mW", "MW"] * 5, ["mW", "MW"] * 5),
        (["US", "DE", "NA", "NO"] * 5 + [None], ["US", "DE", "NA", "NO"] * 5 + [None]),
        (["None", "Mild"] * 5, ["None", "Mild"] * 5),
        (["31/01/2024", "01/02/2024"], [date(2024, 1, 31), date(2024, 2, 1)]),
        (["1/31/24", "1/2/24"], [date(2024, 1, 31), date(2024, 1, 2)]),
        (["01.02.2024", "2024/2/1", "1 Feb 2024", "February 1, 2024", "01-Feb-24"], [date(2024, 2, 1)] * 5),
        (["1/31/2024 1:05 PM", "1/2/2024 12:00 AM"], [datetime(2024, 1, 31, 13, 5), datetime(2024, 1, 2)]),
        (["2024-01-31 10:00:00.25", "n/a"], [datetime(2024, 1, 31, 10, 0, 0, 250_000), None]),
        (
            ["0001-01-01 00:00:00", "9999-12-31 23:59:59"],
            [datetime(1, 1, 1), datetime(9999, 12, 31, 23, 59, 59)],
        ),
        (["9:30", "5:45:10 pm"], [time(9, 30), time(17, 45, 10)]),
    ],
)
def test_spellings(written, meant):
    assert read(written) == meant
    assert read(written * 60) == meant * 60


@pytest.mark.parametrize(
    "series",
    [
        pl.Series([1, 2, None], dtype=pl.UInt8),
        pl.Series([0.1, 2.5, None], dtype=pl.Float32),
        pl.Series([Decimal("1.10"), Decimal("2.25"), None]),
        pl.Series([0.0, 1.0, None]),
        pl.Series(["a", None] * 5, dtype=pl.Categorical),
        pl.Series([timedelta(seconds=1.5), timedelta(days=2), None]),
        pl.Series([time(1, 2, 3), None]),
        pl.Series([datetime(2024, 7, 1, 12), None])
        .dt.replace_time_zone("Asia/Kolkata")
        .dt.cast_time_unit("ns"),
        pl.Series([1_700_000_000_123, 1_700_000_500_456, None]),
    ],
    ids=lambda series: str(series.dtype),
)
@pytest.mark.parametrize("copies", [1, 60])
def test_types_survive_storage_and_json(series, copies):
    frame = pl.concat([series.to_frame("made_at")] * copies)
    table = Table.model_validate_json(infer_table(frame, TrainOptions()).model_dump_json())
    cells = table.parse(frame)
    assert table.to_frame(cells, Origin()).schema == frame.schema
    assert table.to_frame(cells, Origin()).equals(frame)
    np.testing.assert_allclose(table.parse(table.to_records(cells, Origin())), cells, rtol=1e-15)


def test_a_true_ambiguity_names_the_column_and_the_option():
    days, amounts = ["01/02/2024", "03/04/2024"], ["1,234", "5,678"]
    with pytest.raises(InputError, match=r"'x'.*--type x=dmy or --type x=mdy"):
        found(days)
    with pytest.raises(InputError, match=r"'x'.*--type x=integer or --type x=decimal"):
        found(amounts)
    assert read(days, types={"x": "mdy"})[0] == date(2024, 1, 2)
    assert read(amounts, types={"x": "decimal"})[0] == 1.234
    assert read(amounts, types={"x": "integer"})[0] == 1234


def test_other_columns_settle_an_ambiguity():
    table = infer(
        {"a": ["01/02/2024"] * 2, "b": ["31/01/2024"] * 2, "c": ["1.200", "950"], "d": ["1,5", "2"]}
    )
    assert table.to_value(0, table.parse_value(0, "01/02/2024")) == "2024-02-01"
    assert table.columns[2].high == 1200


@pytest.mark.parametrize("copies", [1, 60])
def test_a_file_to_score_is_read_by_its_own_decimal_mark(copies):
    points, commas = {"a": ["1,200", "950"], "b": ["1.5", "2"]}, {"a": ["1.200", "950"], "b": ["1,5", "2"]}
    for trained, scored in (points, commas), (commas, points):
        cells = infer(trained).parse(pl.concat([pl.DataFrame(scored)] * copies))
        assert cells[:, 0].tolist() == [1200, 1.5]


@pytest.mark.parametrize(
    "values", [[date(2024, 1, 1), date(2024, 2, 1)], [Decimal("1.5"), Decimal("2.0")], [0.5, 7.0]]
)
def test_any_column_can_be_a_category(values):
    frame = pl.DataFrame({"x": values * 5})
    assert infer(frame, types={"x": "category"}).parse(frame).tolist() == [[0, 1] * 5]


def test_a_slip_among_numbers_is_reported_with_its_place():
    values = [str(value) for value in RNG.integers(1000, size=200)]
    values[17] = "12o"
    with pytest.raises(InputError, match=r"record 18, column 'x': expected a number, got '12o'.*x=category"):
        found(values)
    with pytest.raises(InputError, match="record 2, column 'x': expected a finite number"):
        found([1.5, np.inf])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ignore": ("amuont",)}, "did you mean 'amount'"),
        ({"types": {"amount": "float"}}, "choose from category"),
        ({"types": {"amount": "boolean"}}, "more than true and false"),
        ({"timezone": "Paris"}, "Europe/Paris"),
        ({"ignore": ("amount",)}, "no column is left"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        infer({"amount": [1, 2, 3]}, **options)


def test_a_large_file_held_compactly_gives_the_same_table():
    columns = {
        "count": (["1", "2", "NA"], ["3", None, "7"]),
        "price": (["1", "2", "3"], ["1.50", "2.25", "nan"]),
        "late": ([None] * 3, ["4", "5", "6"]),
        "zip": (["10001"] * 3, ["02116"] * 3),
        "long": (["1234567890123456789"] * 3, ["98765432109876543210987"] * 3),
        "german": (["1.200", "950", "2.000"], ["1.200", "2,5", "3"]),
    }
    parts = [
        pl.DataFrame(dict(zip(columns, v, strict=True)), dict.fromkeys(columns, pl.String))
        for v in zip(*columns.values(), strict=True)
    ] * 5
    compact = concat_compactly(parts, roomy_cells=20)
    assert compact.dtypes == [pl.Int64, pl.Float64, pl.Int64, pl.String, pl.String, pl.String]
    assert infer(compact) == infer(pl.concat(parts))


def test_too_many_columns_are_refused():
    with pytest.raises(TooLargeError, match="2,000"):
        infer_table(pl.DataFrame(np.zeros((1, 2001))), TrainOptions())


def test_normal_rows_match_any_spelling_and_the_column_is_left_out():
    options = TrainOptions(normal={"fraud": "0"})
    for fraud in [0, 1, 0], [0.0, 1.0, 0.0], [False, True, False], ["no", "yes", " No"]:
        rows = pl.DataFrame({"fraud": fraud, "x": [5, 6, 7]})
        rows = rows.filter(is_normal(rows, options.normal))
        assert rows["x"].to_list() == [5, 7]
        assert infer_table(rows, options).names == ["x"]
    with pytest.raises(InputError, match="no row has fraud"):
        is_normal(pl.DataFrame({"fraud": [1]}), options.normal)


def test_retraining_inherits_kinds():
    old = infer({"zip": ["02116", "10001"] * 5, "paid": [1.25, 2.0] * 5, "on": ["31/01/2024"] * 10})
    rows = {"zip": ["10001"] * 10, "paid": ["1", "2"] * 5, "on": ["01/02/2024"] * 10}
    new = infer(rows, inherit=old)
    assert [column.kind for column in new.columns] == ["category", "decimal", "date"]
    assert new.columns[0].labels == ("10001",)
    assert new.columns[1].step == 0.01
    assert old.refusals(new) == []


def test_refusals_name_what_a_successor_would_reject():
    old = infer({"a": ["x"] * 5, "b": [2] * 5, "c": [2] * 5, "at": ["2024-01-01 10:00"] * 5})
    new = infer({"a": [2] * 5, "c": ["x"] * 5, "at": ["2024-01-01 10:00Z"] * 5, "extra": [2] * 5})
    assert [reason.split("'")[1] for reason in old.refusals(new)] == ["a", "b", "at"]


def test_orders_are_those_that_every_row_keeps():
    low = RNG.normal(size=3000)
    nearly = np.r_[low[:-1] + 0.5, low[-1] - 1]
    high = pl.Series(low + 0.75).scatter([3, 9], None)
    assert infer({"low": low, "high": high, "far": low + 100}).orders == (Order(result=0, bound=1),)
    assert infer({"low": low, "nearly": nearly}).orders == ()
