"""Amounts, dates and keys as banks, databases and spreadsheets export them."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from densor.schemas.errors import InputError
from densor.schemas.options import TrainOptions
from densor.tables.inference import infer_table
from tests.small_models import decoded

RNG = np.random.default_rng(0)
ROWS = 1000
DAYS = [date(2022, 1, 1) + timedelta(days=int(days)) for days in np.sort(RNG.integers(0, 700, ROWS))]
AMOUNTS = RNG.lognormal(4, 1, ROWS).round(2)


def infer(columns, **options):
    return infer_table(pl.DataFrame(columns), TrainOptions(**options))


def found(values, name="x", beside=None, **options):
    table = infer({name: values, "other": ["a"] * len(values)} | (beside or {}), **options)
    return (*table.left_out, *table.columns)[0]


def read(values, name="x", **options):
    column = found(values, name, **options)
    one_by_one = [column.parse(value) for value in values]
    np.testing.assert_array_equal(column.parse_series(pl.Series(values)), one_by_one)
    return column.to_series(np.array(one_by_one)).to_list()


@pytest.mark.parametrize(
    ("debit", "credit"),
    [
        ("1234.50-", "7.25"),
        ("$(1,234.50)", "$7.25"),
        ("1,234.50 DR", "7.25 CR"),
        ("1,234.50 CR", "7.25"),
        ("1.234,50 S", "7,25 H"),
        ("-1234.50 EUR", "7.25 USD"),
        ("CHF -1'234.50", "Fr. 7.25"),
        ("-R$ 1.234,50", "R$ 7,25"),
        ("-1 234,50 zł", "7,25 Kč"),
        ("kr. 1.234,50-", "7,25 kr"),
        ("(Rs.1,234.50)", "Rs.7.25"),
        ("\u22121\u202f234,50\u00a0₽", "7,25 руб."),  # noqa: RUF001
        ("-R1234.50", "R7.25"),
        ("-\uff11\uff12\uff13\uff14.5円", "7.25元"),
    ],
)
def test_amounts(debit, credit):
    assert read([debit, credit]) == [-1234.5, 7.25]


def test_one_unit_for_all_is_dropped_but_a_multiplier_is_not():
    assert read([f"{amount} kg" for amount in AMOUNTS]) == AMOUNTS.tolist()
    with pytest.raises(InputError, match="got '5K'"):
        found(["5K", *map(str, AMOUNTS)])
    assert found(["36 months", "60 months"] * 20).kind == found(["USD100", "USD200"] * 20).kind == "category"


@pytest.mark.parametrize("values", [[f"{amount:.2f}" for amount in AMOUNTS], list(map(str, DAYS))])
def test_a_column_that_is_mostly_numbers_or_dates_is_never_dropped_in_silence(values):
    with pytest.raises(InputError, match=r"record 1, .*--type x=category"):
        found([f"see note {row}" if row % 3 == 0 else value for row, value in enumerate(values)])


@pytest.mark.parametrize("word", ["Store", "Filiale", "No."])
def test_a_word_before_a_whole_number_makes_a_label(word):
    assert found([f"{word} {number % 150}" for number in range(ROWS)]).kind == "category"


@pytest.mark.parametrize("form", ["{} kg", "1.{:03},50", "${}", "{},5"])
def test_numbers_that_are_taken_as_labels_find_their_own_rows(form):
    frame = pl.DataFrame({"x": [form.format(number % 40) for number in range(ROWS)]})
    table = infer(frame, types={"x": "category"})
    assert not table.encode(table.parse(frame)).unseen.any()


def test_codes_stay_codes_when_a_gap_has_made_floats_of_them():
    codes = np.where(np.arange(ROWS) % 50, 10_000 + 37 * (np.arange(ROWS) % 90), np.nan)
    assert found(codes, "Postal Code").kind == "category"


def test_codes_that_are_mostly_digits_say_so():
    assert "read as numbers" in found([f"{row}{'J' * (row % 4 == 0)}" for row in range(1000, 1200)]).reason


@pytest.mark.parametrize("as_number", [False, True])
@pytest.mark.parametrize("format", ["%Y%m%d", "%d%m%Y", "%m%d%Y", "%y%m%d", "%Y%m%d%H%M%S", "%Y%m%d%H%M"])
def test_dates_written_as_digits_under_any_name(format, as_number):
    times = [datetime(day.year, day.month, day.day, row % 24, 7) for row, day in enumerate(DAYS)]
    written = [time.strftime(format) for time in times]
    column = found([*map(int, written), 0] if as_number else [*written, "00000000"], "BUDAT")
    assert (column.kind, column.nullable) == ("timestamp" if "%H" in format else "date", True)
    meant = column.parse_series(pl.Series(times))
    np.testing.assert_array_equal(column.parse_series(pl.Series(written)), meant)
    assert [column.parse(value) for value in column.to_values(meant[:50])] == meant[:50].tolist()


def test_spreadsheet_serials_are_dates_where_the_model_has_one():
    day, stamp = found(DAYS), found([datetime(2024, 1, 1, 9, 30)] * 2)
    assert day.to_values(day.parse_series(pl.Series([45322]))) == ["2024-01-31"]
    assert stamp.to_values(np.array([stamp.parse("45322.75")])) == ["2024-01-31T18:00:00"]


def test_months_in_other_languages():
    written = [
        "3. März 2024",
        "3 mars 2024",
        "3 de marzo de 2024",
        "03-mrt-24",
        "March 3rd, 2024",
        "2024年3月3日",
    ]
    assert read(written) == [date(2024, 3, 3)] * len(written)


@pytest.mark.parametrize(
    "never", [date(9999, 12, 31), date(2099, 12, 31), date(1900, 1, 1), date(1970, 1, 1)]
)
@pytest.mark.parametrize("rows", [2, 400])
def test_a_date_that_means_never_is_a_point_mass(never, rows):
    values = [never] * rows + DAYS + [None]
    table = infer({"end": values})
    assert table.describe()[0]["point_masses"] == [str(never)]
    assert (table.describe()[0]["min"], table.describe()[0]["max"]) == (str(DAYS[0]), str(DAYS[-1]))
    cells = table.parse(pl.DataFrame({"end": values}))
    encoded = table.encode(cells)
    np.testing.assert_array_equal(decoded(table, encoded.state, encoded.centre), cells)


@pytest.mark.parametrize("zero", ["0000-00-00", "0000-00-00 00:00:00", "00/00/0000"])
def test_zero_dates_are_empty(zero):
    assert read([zero] * 7 + ["2024-01-31 10:00:00"] * 3) == [None] * 7 + [datetime(2024, 1, 31, 10)] * 3


def short_years(first, last):
    return [f"25/06/{year % 100:02}" for year in range(first, last + 1)]


@pytest.mark.parametrize(
    ("name", "first", "last"),
    [("x", 1940, 2005), ("x", 1925, 2005), ("geboren", 1930, 1960), ("x", 2018, 2030), ("x", 1995, 2045)],
)
def test_two_digit_years_take_the_century_that_their_column_shows(name, first, last):
    first = max(first, date.today().year - 99)
    assert [day.year for day in read(short_years(first, last), name)] == list(range(first, last + 1))


def test_a_doubtful_century_is_named():
    with pytest.raises(InputError, match="x=past or --type x=future"):
        found(short_years(1950, 1965))
    assert read(short_years(1950, 1965), types={"x": "past"})[0].year == 1950
    assert read(short_years(1950, 1965), types={"x": "future"})[0].year == 2050


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("anything", 32_000_000 + RNG.integers(1, 20, ROWS).cumsum(), "id"),
        ("anything", RNG.permutation(32_000_000 + RNG.integers(1, 20, ROWS).cumsum()), "id"),
        ("VendorNum", RNG.integers(2000, 2100, ROWS), "category"),
        ("Lieferantennr", RNG.integers(2000, 2100, ROWS), "category"),
        ("education-num", RNG.integers(1, 17, ROWS), "integer"),
        ("AMOUNTPAID", RNG.integers(2000, 2100, ROWS), "integer"),
        ("salary", RNG.integers(20_000, 9_000_000, ROWS), "integer"),
        ("InvNum", [f"J{number}" for number in RNG.integers(0, 2 * ROWS, ROWS)], "id"),
    ],
)
def test_keys_codes_and_quantities(name, values, kind):
    assert found(values, name).kind == kind


@pytest.mark.parametrize(
    ("values", "is_calendar"),
    [
        (RNG.permutation([day.year for day in DAYS]), True),
        *(
            ([day.strftime(format) for day in DAYS], True)
            for format in ("%Y-%m", "%b %Y", "%m/%Y", "%G-W%V", "FY%y")
        ),
        ([day.year * 100 + day.month for day in DAYS], True),
        ([f"Q{(day.month + 2) // 3} {day.year}" for day in DAYS], True),
        (AMOUNTS.cumsum().round(2), True),
        ((AMOUNTS * RNG.choice([-1, 1], ROWS)).cumsum().round(2), True),
        (np.arange(ROWS) // 3 + 5000, True),
        (np.sort(AMOUNTS), False),
        (np.sort(RNG.normal(size=ROWS)), False),
        (["fine"] * 600 + ["odd"] * 300 + ["bad"] * 100, False),
        (RNG.integers(1940, 2005, ROWS), False),
    ],
)
def test_what_only_moves_with_the_calendar(values, is_calendar):
    assert found(values, beside={"amount": AMOUNTS}).calendar == is_calendar


def test_what_follows_a_date_is_found_in_any_row_order():
    order = RNG.permutation(ROWS)
    columns = {
        "run": [f"run {(day - DAYS[0]).days // 50}" for day in DAYS],
        "meter": RNG.lognormal(0, 2, ROWS).cumsum(),
    }
    table = infer(pl.DataFrame(columns | {"day": DAYS, "amount": AMOUNTS})[order])
    assert [column.calendar for column in table.columns] == [True, True, False, False]
    assert not infer(pl.DataFrame(columns | {"day": DAYS}), types={"meter": "number"}).columns[1].calendar
