"""A row's cells depend on its source's dialect, and never on its neighbours, its batch or its container."""

import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from densor.schemas.errors import InputError
from densor.schemas.options import TrainOptions
from densor.tables import parser
from densor.tables.inference import infer_table
from densor.tables.io.reading import read_batches, read_bytes
from densor.tables.io.writing import to_bytes

SWAP = str.maketrans(",.", ".,")


def infer(columns, **options):
    return infer_table(pl.DataFrame(columns), TrainOptions(**options))


def ledger(rng, rows):
    return pl.DataFrame(
        {
            "day": [date(2025, 1, 1) + timedelta(days=int(days)) for days in rng.integers(0, 300, rows)],
            "units": rng.integers(1, 900, rows) * 10,
            "price": rng.lognormal(5, 2, rows).round(2),
            "rate": rng.uniform(1, 9, rows).round(3),
            "shop": rng.choice(["north", "south"], rows),
        }
    )


def spelt(frame, european, day_format):
    def numbers(name, format):
        return [f"{value:{format}}".translate(SWAP if european else {}) for value in frame[name]]

    columns = {
        "units": numbers("units", ","),
        "price": numbers("price", ",.2f"),
        "rate": numbers("rate", ".3f"),
    }
    return frame.with_columns(
        pl.col("day").dt.to_string(day_format), **{k: pl.Series(v) for k, v in columns.items()}
    )


def in_every_container(table, text, path, rng):
    path.write_bytes(to_bytes(text, "csv"))
    yield from map(table.parse, [text, text.to_pandas(), text.to_arrow(), text.to_dicts(), path])
    yield table.parse(read_bytes(path.read_bytes(), "csv"))
    size = int(rng.integers(1, 40))
    dialect = table.dialect(read_batches(path, size))
    yield np.hstack([table.parse(batch, dialect) for batch in read_batches(path, size)])


@pytest.mark.parametrize("seed", range(12))
def test_every_container_and_batch_size_gives_the_cells_that_were_meant(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(parser, "SURVEY_ROWS", 25)
    rng = np.random.default_rng(seed)
    days = ["%F", "%d/%m/%Y", "%m/%d/%y", "%d %b %Y"]
    trained, meant = ledger(rng, 300), ledger(rng, int(rng.integers(20, 90)))
    table = infer(spelt(trained, rng.random() < 0.5, rng.choice(days)) if seed % 3 else trained)
    text = spelt(meant, rng.random() < 0.5, rng.choice(days))
    expected = table.parse(meant)
    for cells in in_every_container(table, text, tmp_path / "ledger.csv", rng):
        np.testing.assert_array_equal(cells, expected)

    for record, cells in zip(
        json.loads(json.dumps(table.as_read(expected, text.to_dicts()))), expected.T, strict=True
    ):
        np.testing.assert_array_equal(table.parse(record)[:, 0], cells)


@pytest.mark.parametrize("rows", [2, 30, 500])
@pytest.mark.parametrize(("name", "stray"), [("units", "2,5"), ("rate", "2,5"), ("price", "1.234,5")])
def test_a_stray_cell_never_changes_another_row(rows, name, stray, tmp_path):
    rng = np.random.default_rng(rows)
    table, text = infer(ledger(rng, 300)), spelt(ledger(rng, rows), False, "%F")
    clean = table.parse(text)
    text[rows - 1, name] = stray
    for data in text, text.to_dicts():
        try:
            np.testing.assert_array_equal(table.parse(data)[:, :-1], clean[:, :-1])
        except InputError as error:
            assert "can be read in two ways" in error.msg


def test_a_stray_date_is_refused_rather_than_followed():
    table = infer({"day": ["01/25/2025", "02/03/2025"]})
    with pytest.raises(InputError, match="two ways"):
        table.parse(pl.DataFrame({"day": ["02/03/2025"] * 50 + ["25/01/2025"]}))


def test_a_dialect_that_changes_after_the_survey_is_refused(monkeypatch):
    monkeypatch.setattr(parser, "SURVEY_ROWS", 4)
    frame = pl.DataFrame({"price": ["1.50"] * 60 + ["2,50", "1.200"]})
    with pytest.raises(InputError, match="two ways"):
        infer({"price": [1.5, 2000.25]}).parse(frame)


def test_the_survey_reads_on_until_a_doubt_is_settled(monkeypatch):
    monkeypatch.setattr(parser, "SURVEY_ROWS", 4)
    table = infer({"day": ["2025-01-01", "2025-06-02"]})
    cells = table.parse(pl.DataFrame({"day": ["03/04/2025"] * 100 + ["13/04/2025"]}))
    assert table.to_value(0, cells[0, 0]) == "2025-04-03"


def test_a_stated_type_wins():
    columns = {
        "a": ["3,750", "1,125"] * 30,
        "b": ["2.5", "1.5"] * 30,
        "day": ["03/04/2025", "01/02/2025"] * 30,
    }
    table = infer(columns, types={"a": "decimal", "day": "dmy"})
    for data in pl.DataFrame(columns), pl.DataFrame(columns).head(1):
        assert table.parse(data)[0, 0] == 3.75
    with pytest.raises(InputError, match="with the day first"):
        table.parse({"day": "04/25/2025"})


def test_requests_that_share_a_batch_keep_their_own_dialects():
    table = infer({"a": [1, 5000], "b": [0.5, 2.5]})
    records = [{"a": "1.200", "b": "2,5"}, {"a": "1,200", "b": "2.5"}, {"a": "1.200"}]
    assert table.parse_together(records, [1, 1, 1])[0].tolist() == [1200, 1200, 1.2]


@pytest.mark.parametrize("rows", [1, 100])
def test_headers_match_in_any_case_and_extra_columns_pass(rows):
    table = infer({"body_mass_g": [1, 5], "sex": ["f", "m"], "island": ["a", "b"]})
    frame = pl.DataFrame({"Body Mass G": [3] * rows, "SEX": "f", "ring": "x"})
    np.testing.assert_array_equal(table.parse(frame)[:, :1], table.parse({"body_mass_g": 3, "Sex": "f"}))
    assert table.extra_columns(frame.columns) == ["ring"]
    with pytest.raises(InputError, match="did you mean 'island'"):
        table.parse(frame.rename({"ring": "iland"}))
    with pytest.raises(InputError, match="no column named 'ring'"):
        table.parse(frame.to_dicts())


def test_a_matrix_has_its_columns_in_training_order():
    table = infer({"a": [1, 5], "b": [0.5, 2.5]})
    assert table.parse(pl.DataFrame({"x0": [3], "x1": [4.5]})).tolist() == [[3], [4.5]]
