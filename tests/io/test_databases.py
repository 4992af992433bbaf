"""A query's result is a table like any other, and the password stays out of every message."""

import sqlite3
import traceback
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import polars as pl
import pytest

from densor.schemas.errors import DensorError, InputError
from densor.tables.io import database
from densor.tables.io.sources import Source
from tests.stores import PASSWORD

pytest.importorskip("sqlalchemy")


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "postgresql":
        return request.getfixturevalue("postgres_url")
    with closing(sqlite3.connect(tmp_path / "a #1.db")) as connection:
        connection.execute("create table t (n)")
    return f"sqlite:///{tmp_path}/a #1.db"


def test_types_come_from_the_whole_result(url, monkeypatch):
    monkeypatch.setattr(database, "_BLOCK_CELLS", 1)
    rows = "select 1 n, null note, 1 n union all select 2, '50% :x', 2.25 union all select 3, null, 0.5;"
    source = Source(url, query=rows)
    batches = list(source.batches(1))
    assert source.columns == ["n", "note", "n_2"]
    assert [batch.row(0) for batch in batches] == [(1, None, 1), (2, "50% :x", 2.25), (3, None, 0.5)]
    assert all(batch.schema == batches[0].schema for batch in batches)


def test_the_query_runs_once_however_often_it_is_read(url):
    source = Source(url, query="select random() as r")
    assert source.read().equals(pl.concat(source.batches(10, last=True)))


def test_a_result_without_rows_keeps_its_columns(url):
    assert [b.columns for b in Source(url, query="select 1 as a, 2 as b where 1 = 0").batches(5)] == [
        ["a", "b"]
    ]


def test_nothing_is_written(url):
    with pytest.raises(InputError):
        Source(url, query="create table new as select 1 as n").read()
    with pytest.raises(InputError, match=r"no such table|does not exist"):
        Source(url, query="select * from new").read()


def test_a_missing_sqlite_file_is_not_created(tmp_path):
    with pytest.raises(InputError, match="unable to open"):
        Source(f"sqlite:///{tmp_path}/t.db", query="select 1").read()
    assert not list(tmp_path.iterdir())


def test_postgresql_keeps_its_types(postgres_url):
    values = {
        "1234567890123456789::bigint": 1234567890123456789,
        "12345678901234567.89::numeric(20, 2)": Decimal("12345678901234567.89"),
        "'NaN'::numeric": None,
        "true": True,
        "'02116'::char(5)": "02116",
        "date '2024-03-01'": date(2024, 3, 1),
        "timestamp '9999-12-31 08:30'": datetime(9999, 12, 31, 8, 30),
        "timestamptz '2024-03-01 08:30+02'": datetime(2024, 3, 1, 6, 30, tzinfo=UTC),
        "interval '90 minutes'": timedelta(minutes=90),
        "'00000000-0000-0000-0000-000000000001'::uuid": "00000000-0000-0000-0000-000000000001",
        "inet '192.0.2.1'": "192.0.2.1",
        """'{"a": [1]}'::jsonb""": '{"a": [1]}',
        "array[1, 2]": "[1, 2]",
    }
    query = f"select {', '.join(values)} union all select {', '.join(['null'] * len(values))}"
    frame = Source(postgres_url.replace("postgresql:", "postgres:"), query=query).read()
    assert frame.rows() == [tuple(values.values()), (None,) * len(values)]


@pytest.mark.parametrize(
    "change",
    [
        lambda url: url,
        lambda url: url.replace(PASSWORD, PASSWORD + "x"),
        lambda url: url.replace(PASSWORD, f"x@{PASSWORD}"),
        lambda url: url.replace(PASSWORD, f"x/?{PASSWORD}"),
        lambda url: url.replace(f":{PASSWORD}", "") + f"?password={PASSWORD}",
        lambda url: url.replace(f":{PASSWORD}", "") + f"?password=x@{PASSWORD}",
        lambda url: url.replace("@", ":"),
        lambda url: url.replace("postgresql", "postgresql+absent"),
        lambda url: url.replace("postgresql", "mysql"),
        lambda url: url.replace("://", ":/"),
        lambda url: url.removeprefix("postgresql://"),
        lambda url: f"jdbc:{url}",
        lambda url: f"host=127.0.0.1 password={PASSWORD}",
    ],
)
@pytest.mark.parametrize("query", ["select * from absent", None])
def test_no_error_holds_the_password(postgres_url, change, query):
    with pytest.raises(DensorError) as error:
        Source(change(postgres_url), query=query).read()
    assert "hunter2" not in "".join(traceback.format_exception(error.value))
    assert "\n" not in str(error.value)
