"""Files, folders, patterns, pipes and buckets all give one table, as often as it is asked for."""

import gzip
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from densor.schemas.errors import DensorError, InputError
from densor.tables.io import delimited, s3
from densor.tables.io.addresses import locate
from densor.tables.io.frames import to_polars
from densor.tables.io.sources import Source
from densor.tables.io.writing import replacing, to_bytes, write_batches

FRAME = pl.DataFrame({"zip": ["02116", "75001", None], "city": ["Boston", "Paris", "Köln"]})


@pytest.fixture(params=["folder", "bucket"])
def root(request, tmp_path):
    return str(tmp_path) if request.param == "folder" else request.getfixturevalue("bucket")


def save(root, files):
    for name, content in files.items():
        with replacing(f"{root}/{name}") as file:
            file.write(content.encode() if isinstance(content, str) else content)


def parquet(**columns):
    return to_bytes(pl.DataFrame(columns), "parquet")


@pytest.mark.parametrize("name", ["csv", "tsv.gz", "jsonl", "parquet", "arrow", "xlsx", "npy"])
def test_every_format_goes_to_a_bucket_and_back(bucket, name):
    frame = pl.DataFrame({"x0": [1.5, 2.5], "x1": [3.5, None]}) if name == "npy" else FRAME
    write_batches(frame.iter_slices(2), f"{bucket}/a b/out.{name}")
    assert_frame_equal(to_polars(f"{bucket}/a b/out.{name}"), frame)


def test_an_object_appears_only_when_all_its_parts_are_there(bucket, monkeypatch):
    monkeypatch.setattr(s3, "_PART_BYTES", 5 << 20)
    frame, address = pl.DataFrame({"n": np.arange(1_500_000)}), f"{bucket}/out.arrow"

    def failing():
        yield frame
        raise KeyboardInterrupt

    write_batches([frame], address)
    with pytest.raises(KeyboardInterrupt):
        write_batches(failing(), address)
    assert_frame_equal(to_polars(address), frame)
    assert (
        not s3._client(s3.BRIEF)
        .list_multipart_uploads(Bucket=locate(bucket).bucket, Prefix="out.arrow")
        .get("Uploads")
    )


def test_an_object_replaced_while_it_is_read_is_an_error(bucket):
    save(bucket, {"t.csv": "old"})
    with locate(f"{bucket}/t.csv").open() as file:
        save(bucket, {"t.csv": "new"})
        with pytest.raises(OSError, match="changed the object"):
            file.read()


@pytest.mark.parametrize(
    ("patterns", "numbers"),
    [
        (["in"], [2, 10, 3]),
        (["in/"], [2, 10, 3]),
        (["in/m*.csv"], [2]),
        (["in/m*"], [2, 10]),
        (["**/m?.csv"], [2, 3]),
        (["i?/old", "in/m2.csv"], [3, 2]),
        (["in/_*"], [4]),
        (["[odd].csv"], [5]),
    ],
)
def test_folders_and_patterns_are_read_in_order(root, patterns, numbers):
    tables = {
        "in/m10.csv.gz": gzip.compress(b"b;n\nx;10\n"),
        "in/m2.csv": "n,b\n2,x\n",
        "in/old/m3.csv": "n,b\n3,x\n",
    }
    others = {
        "in/_draft.csv": "n,b\n4,x\n",
        "[odd].csv": "n,b\n5,x\n",
        "in/README.txt": "Notes",
        "in/_SUCCESS": "",
    }
    save(root, tables | others)
    frame = to_polars([f"{root}/{pattern}" for pattern in patterns])
    assert frame.select("n", "b").rows() == [(str(number), "x") for number in numbers]


def test_every_batch_has_the_types_of_the_whole_table(root):
    save(
        root,
        {"t/y=1/a.parquet": parquet(n=[1], note=[None]), "t/y=2/a.parquet": parquet(note=["x"], n=[2.5])},
    )
    source = Source(f"{root}/t")
    pieces = [batch for piece in source.pieces() for batch in piece.batches(1)]
    for batches in (list(source.batches(1)), pieces):
        assert [batch.rows() for batch in batches] == [[(1.0, None, "1")], [(2.5, "x", "2")]]
        assert [batch.dtypes for batch in batches] == [[pl.Float64, pl.String, pl.String]] * 2
    assert (str(source), source.estimate_rows()) == (f"{root}/t (2 files)", 2)


@pytest.mark.parametrize(
    ("files", "pattern", "cause"),
    [
        (
            {"t/a.csv": "a,b\n1,2\n", "t/b.csv": "a,c\n1,2\n"},
            "t",
            "b.csv lacks the column 'b', unlike .*a.csv",
        ),
        ({"t/a.csv": "a\n1\n", "t/a.parquet": parquet(a=[1])}, "t", "both .csv and .parquet"),
        ({"t/a.csv": "a\n1\n"}, "t/*.parquet", "no table matches"),
        ({"t/a.csv": "a\n1\n"}, "t/b.csv", "no such file"),
        ({"t/_delta_log/0.json": "{}", "t/a.parquet": parquet(a=[1])}, "t", "Delta Lake"),
        ({"t/_delta_log/0.json": "{}", "t/y=1/a.parquet": parquet(a=[1])}, "t/y=1/*.parquet", "Delta Lake"),
        ({"t/metadata/v1.metadata.json": "{}", "t/data/a.parquet": parquet(a=[1])}, "t/data", "Iceberg"),
        ({"t/.hoodie/hoodie.properties": "", "t/a.parquet": parquet(a=[1])}, "t", "Hudi"),
    ],
)
def test_what_is_not_one_table_is_refused(root, files, pattern, cause):
    save(root, files)
    with pytest.raises(InputError, match=cause):
        to_polars(f"{root}/{pattern}")


def test_an_error_about_a_record_names_its_file(tmp_path):
    save(tmp_path, {"a.csv": "n,b\n1,x\n2,x\n", "b.csv": "n,b\n", "c.csv": "n,b\n3,x\n4,x\n"})
    source = Source(tmp_path)
    with pytest.raises(InputError, match=r"c\.csv: record 1, column 'n': bad"), source.naming_files():
        raise InputError("bad", ("records", source.read().height - 2, "n"))


@pytest.mark.parametrize(
    "address", ["gs://risk/t.csv", "s3:risk/t.csv", "https://risk/t.csv", Path("abfss://risk/t.csv")]
)
def test_an_address_that_cannot_be_used_is_no_local_folder(tmp_path, monkeypatch, address):
    monkeypatch.chdir(tmp_path)
    for use in (Source, lambda address: write_batches([FRAME], address)):
        with pytest.raises(InputError, match="s3://"):
            use(address)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("module", "extra", "query"), [("boto3", "s3", None), ("sqlalchemy", "sql", "select 1")]
)
def test_a_missing_extra_is_named(monkeypatch, module, extra, query):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(DensorError, match=f"install Densor with its `{extra}` extra"):
        Source("sqlite://" if query else "s3://risk/t.csv", query=query).read()


@pytest.fixture
def pipe(monkeypatch):
    """The writing end of standard input."""
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin, os.fdopen(writing, "wb") as file:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield file


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_standard_input_can_be_read_again(pipe, pack):
    pipe.write(pack(to_bytes(FRAME, "csv").decode().replace(",", ";").encode("utf-16")))
    pipe.close()
    source = Source("-")
    assert source.columns == FRAME.columns
    for frame in (source.read(), pl.concat(source.batches(2)), pl.concat(source.batches(1, last=True))):
        assert_frame_equal(frame, FRAME)


def test_the_first_rows_of_a_pipe_come_before_it_ends(pipe):
    rows = delimited._BLOCK_CHARACTERS // 3
    with ThreadPoolExecutor(1) as writer:
        written = writer.submit(pipe.write, b"a,b\n" + b"1,2\n" * rows)
        batches = Source("-").batches(1000, last=True)
        assert next(batches).shape == (1000, 2)
        writer.submit(pipe.close)
        assert sum(batch.height for batch in batches) == rows - 1000 and written.result()


def test_a_pipe_that_failed_fails_on_every_pass(pipe):
    pipe.write(b"a,b\n1,2\n3,4\n5\n")
    pipe.close()
    source = Source("-")
    for _ in range(2):
        with pytest.raises(InputError, match="standard input: line 4"):
            source.read()
