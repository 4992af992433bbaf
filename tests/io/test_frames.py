"""Every kind of frame comes in as the same table, and results go back in the caller's kind."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import densor
from densor.schemas.errors import InputError
from densor.tables.io.frames import (
    as_records,
    conditional_frame,
    counting_from,
    frame_like,
    to_polars,
    vector_like,
)

FRAME = pl.DataFrame({"city": ["Köln", None], "amount": [None, 2.5], "n": [1, 2]})


@pytest.mark.parametrize(
    "convert",
    [
        pl.DataFrame.lazy,
        pl.DataFrame.to_pandas,
        lambda frame: frame.to_pandas().convert_dtypes(),
        lambda frame: frame.to_pandas().astype({"n": "category", "amount": "Sparse[float]"}),
        lambda frame: frame.to_pandas().astype(object),
        pl.DataFrame.to_arrow,
        pl.DataFrame.to_dicts,
        lambda frame: frame.to_dict(as_series=False),
    ],
)
def test_every_kind_of_frame_gives_the_same_table(convert):
    assert_frame_equal(to_polars(convert(FRAME)), FRAME)


DAYS = pd.Series(pd.to_datetime(["2024-03-15 08:30", None]))


@pytest.mark.parametrize(
    ("column", "dtype", "first"),
    [
        (DAYS.dt.to_period("M"), pl.Date, date(2024, 3, 1)),
        (DAYS.dt.to_period("Q").astype("category"), pl.Date, date(2024, 1, 1)),
        (DAYS.dt.to_period("h"), pl.Datetime, datetime(2024, 3, 15, 8)),
        (DAYS.dt.to_period("M").astype(object), pl.String, "2024-03"),
        (DAYS - DAYS, pl.Duration, timedelta(0)),
        (pd.cut([5, np.nan], [0, 10, 20]), pl.Categorical, "(0, 10]"),
        (pd.arrays.IntervalArray.from_tuples([(0, 10), None]), pl.Categorical, "(0.0, 10.0]"),
        (pd.Categorical(["low", None], ["low", "high"], ordered=True), pl.Categorical, "low"),
        (pd.Categorical([1234567890123456789, None]), pl.Int64, 1234567890123456789),
        (pd.arrays.SparseArray(["x", None]), pl.String, "x"),
        (pd.array([Decimal("1.50"), None], pd.ArrowDtype(pa.decimal128(5, 2))), pl.Decimal, Decimal("1.50")),
        (np.array([1.5, np.nan], np.float16), pl.Float32, 1.5),
        ([Decimal("1.5"), None], pl.Decimal, Decimal("1.5")),
        ([UUID(int=1), None], pl.String, str(UUID(int=1))),
        ([10**40, None], pl.String, str(10**40)),
    ],
)
def test_every_pandas_type_comes_in_with_its_gaps(column, dtype, first):
    series = to_polars(pd.DataFrame({"c": column}))["c"]
    assert (series.dtype, series.to_list()) == (dtype, [first, None])


def test_categoricals_come_back_as_such():
    frame = pd.DataFrame({"size": pd.Categorical(["small", "large"] * 50), "n": np.arange(100) % 7})
    model = densor.fit(frame, valid=frame, recipe={"schedule": {"steps": 2}})
    assert model.sample(5, seed=0, frame="pandas")["size"].dtype == "category"


@pytest.mark.parametrize("image", [[[0, 1], [None, 3]], [[0, 1], [2]], np.zeros((2, 2)), np.zeros((2, 2, 3))])
def test_one_image_is_one_record(image):
    assert len(as_records({"image": image})) == 1
    assert as_records({"image": np.zeros((5, 2, 2, 3))}) is as_records({"image": ["a.png"]}) is None


def test_a_matrix_gets_numbered_columns_and_goes_back_as_a_matrix():
    matrix = np.array([[1.0, np.nan], [3.0, 4.0]], ">f8")
    frame = to_polars(matrix)
    assert frame.to_dicts() == [{"x0": 1, "x1": None}, {"x0": 3, "x1": 4}]
    np.testing.assert_array_equal(frame_like(frame, matrix), matrix)
    assert frame_like(FRAME, "numpy").dtype.names == ("city", "amount", "n")


def test_mixed_values_become_text_and_none_is_lost():
    assert to_polars(pd.DataFrame({"a": [1, "x", None, 2.5]}))["a"].to_list() == ["1", "x", None, "2.5"]


def test_pandas_keeps_its_index_and_long_integers():
    like = pd.DataFrame({"a": [0, 0]}, index=["y", "x"])
    result = frame_like(pl.DataFrame({"id": [1234567890123456789, None], "ok": [None, True]}), like)
    assert result.loc["y", "id"] == 1234567890123456789
    assert list(map(str, result.dtypes)) == ["Int64", "boolean"]
    assert vector_like(np.array([1.0, 2.0]), like, "log_prob").to_dict() == {"y": 1, "x": 2}


def test_arrow_gets_arrow_back():
    assert frame_like(FRAME, FRAME.to_arrow()) == FRAME.to_arrow()
    assert vector_like(np.array([1.0]), FRAME.to_arrow(), "log_prob") == pa.array([1.0])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (3, "got int"),
        (np.zeros(2, complex), "complex"),
        (pd.DataFrame({"z": [1j]}), "column 'z' holds values of type complex"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "named"),
    ],
)
def test_what_is_no_table_is_refused(data, cause):
    with pytest.raises(InputError, match=cause):
        to_polars(data)


def test_conditionals_become_flat_columns():
    targets = {"sex": {"probabilities": {"f": 0.9}, "null": 0.1}, "mass": {"quantiles": {"0.5": 4000}}}
    assert conditional_frame([{"exact": True, "targets": targets}]).to_dicts() == [
        {"exact": True, "sex=f": 0.9, "sex.null": 0.1, "mass.q0.5": 4000}
    ]


def test_an_error_in_a_batch_names_the_record_of_the_whole_table():
    with pytest.raises(InputError, match="record 1004, column 'age': bad"), counting_from(1000):
        raise InputError("bad", ("records", 3, "age"))
