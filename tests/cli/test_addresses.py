"""The commands, with data and models that are not in one local file."""

import io
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import polars as pl
import psutil
import pytest
from polars.testing import assert_frame_equal

from densor.examples import PENGUINS
from densor.registry.store import Registry
from densor.tables.io.reading import read_table
from densor.tables.io.writing import write_batches
from tests.servers import eventually
from tests.stores import PASSWORD

QUICK = "[schedule]\nsteps = 2\n"
PAYMENTS = (
    "select n % 7 as items, (n % 50 * 1.25)::numeric(8, 2) as amount, date '2024-01-01' + n % 90 as day "
    "from generate_series(1, 300) n"
)


def test_from_postgresql_to_a_bucket_with_the_registry_there(densor, postgres_url, bucket):
    Path("quick.toml").write_text(QUICK)
    data, registry = (postgres_url, "--query", PAYMENTS), ("--registry", f"{bucket}/models")
    valid = ("--valid", postgres_url, "--valid-query", f"{PAYMENTS} limit 100")
    results = [
        densor("train", *data, *valid, "--name", "pay", "--recipe", "quick.toml", *registry),
        densor("score", "pay", *data, "-o", f"{bucket}/scored.parquet", *registry),
        densor("sample", "pay", "-n", 5, "-o", f"{bucket}/drawn.csv.gz", *registry),
        densor("evaluate", "pay", *data, "-o", f"{bucket}/report.html", *registry),
        densor("score", postgres_url, "pay", "-o", "-", *registry, status=1),
        densor("models", "list", *registry),
    ]

    scored = read_table(f"{bucket}/scored.parquet")
    assert scored.height == 300 and scored.dtypes[1:3] == [pl.Decimal, pl.Date]
    assert read_table(f"{bucket}/drawn.csv.gz").shape == (5, 3)
    assert "pay@1" in results[-1].out
    root = Registry(bucket).root
    assert not any(PASSWORD.encode() in (root / key).read_bytes() for key in list(root.keys()))
    assert PASSWORD not in str(results)
    assert [path.name for path in Path().iterdir()] == ["quick.toml"]


def test_several_files_score_as_one_and_a_bad_cell_names_its_file(densor, refused, registry):
    rows = read_table(PENGUINS)
    write_batches([rows[:100]], "jan.csv")
    write_batches([rows[100:].select(reversed(rows.columns))], "feb.parquet")
    densor("score", "penguins", "jan.csv", "feb.parquet", "-o", "both.csv")
    densor("score", "penguins", PENGUINS, "-o", "one.csv")
    assert Path("both.csv").read_text() == Path("one.csv").read_text()

    write_batches([rows.head(1).with_columns(year=pl.lit("soon"))], "mar.csv")
    line = refused("score", "penguins", "jan.csv", "mar.csv", "-o", "both.csv")
    assert "mar.csv: record 1, column 'year'" in line


def test_standard_output_holds_only_the_table(densor, registry, monkeypatch):
    densor("score", "penguins", PENGUINS, "-o", "file.csv", "--keep", "sex")
    with PENGUINS.open() as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        piped = densor("score", "penguins", "-", "-o", "-", "--keep", "sex")
    assert piped.out == Path("file.csv").read_text()
    assert "unobserved: sex" in piped.err and "into standard output" in piped.err
    assert pl.read_csv(io.StringIO(densor("sample", "penguins", "-n", 3, "-o", "-").out)).height == 3
    assert densor("evaluate", "penguins", PENGUINS, "-o", "-").out.lower().startswith("<!doctype html")
    assert "penguins@1" in densor("models", "list").out


def test_dask_reads_and_writes_a_bucket(densor, bucket, penguins, penguins_model):
    from distributed import LocalCluster

    Registry(f"{bucket}/models").register("penguins", penguins_model)
    for name, rows in {"in/1": penguins[:200], "in/2": penguins[200:], "out/part-000007": penguins}.items():
        write_batches([rows], f"{bucket}/{name}.parquet")
    score = ("score", "penguins", f"{bucket}/in", "--registry", f"{bucket}/models", "-o")
    loopback = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=1, threads_per_worker=1, dashboard_address=None, **loopback) as cluster:
        densor(*score, f"{bucket}/out", "--scheduler", cluster.scheduler_address)
    densor(*score, "here.parquet")
    assert_frame_equal(read_table(f"{bucket}/out"), read_table("here.parquet"), abs_tol=1e-3)


@pytest.mark.parametrize("waits_for", ["pipe", "query"])
def test_a_signal_ends_a_command_that_waits_for_input(tmp_path, registry, waits_for):
    endless = "with recursive r(n) as (select 1 union all select n + 1 from r) select max(n) from r, t"
    with closing(sqlite3.connect(tmp_path / "t.db")) as connection:
        connection.executescript("create table t (x); insert into t values (1)")
    data = ["-"] if waits_for == "pipe" else ["sqlite:///t.db", "--query", endless]
    command = [sys.executable, "-m", "densor", "score", "penguins", *data, "-o", "out.csv"]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            if waits_for == "pipe":
                process.stdin.write(b"species,island\n" + b"Gentoo,Biscoe\n" * 200_000)
                eventually(lambda: any(path.stat().st_size for path in tmp_path.glob(".out.csv.*")))
            else:
                eventually(
                    lambda: any("t.db" in file.path for file in psutil.Process(process.pid).open_files())
                )
            process.terminate()
            assert process.wait(60) in (128 + signal.SIGTERM, 128 + signal.SIGINT)
        finally:
            process.kill()
        assert process.stderr.read() == b""
    assert sorted(path.name for path in tmp_path.iterdir()) == ["models", "t.db"]
