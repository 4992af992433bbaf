"""Scores adult's rows, repeated, from PostgreSQL into a bucket. It needs PostgreSQL and minio."""

import argparse
import os
import tempfile
from pathlib import Path

import psycopg

from benchmarks.common import show
from benchmarks.files import ADULT, densor
from densor.tables.io.reading import read_table
from densor.tables.io.sources import Source
from densor.tables.io.writing import to_bytes
from tests.stores import aws_variables, minio, new_bucket, postgres

MOST_MEGABYTES = 1000


def fill(url, rows):
    frame = read_table(ADULT)
    columns = (f'"{c.name}" {"integer" if c.str.contains("^[0-9]+$").all() else "text"}' for c in frame)
    with psycopg.connect(url) as database:
        database.execute(f"create unlogged table adult ({', '.join(columns)})")
        with database.cursor().copy("copy adult from stdin csv header") as copy:
            copy.write(to_bytes(frame, "csv"))
        repeated = f"select adult.* from generate_series(1, {rows // frame.height + 1}), adult limit {rows}"
        database.execute(f"create unlogged table people as {repeated}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder, minio(Path(folder)) as store, postgres() as url:
        os.environ.update(aws_variables(store.port))
        bucket = new_bucket(store)
        os.environ["DENSOR_REGISTRY"] = f"{bucket}/models"
        fill(url, rows)
        densor("train", url, "--query", "select * from adult", "--name", "adult", "--max-time", 10)
        output = f"{bucket}/scored.parquet"
        seconds, cpu, megabytes = densor(
            "score", "adult", url, "--query", "select * from people", "-o", output
        )
        written = Source(output).estimate_rows()
    figures = (f"{written:,}", f"{seconds:.0f}", f"{cpu:.0f}", f"{megabytes:.0f}")
    show("From PostgreSQL to Parquet in a bucket", ("rows written", "s", "CPU s", "peak MB"), [figures])
    raise SystemExit(written != rows or megabytes >= MOST_MEGABYTES)


if __name__ == "__main__":
    main()
