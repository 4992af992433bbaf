"""`densor score` and `densor sample`, here and on a Dask cluster."""

import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from distributed import LocalCluster
from polars.testing import assert_frame_equal

from densor.examples import PENGUINS
from densor.tables.io.reading import read_table
from tests.servers import eventually

pytestmark = pytest.mark.usefixtures("registry")

SCORES = ["log_prob", "p_value", "risk", "anomaly"]


@pytest.fixture(scope="module")
def many(penguins):
    """More rows than one batch holds."""
    return penguins.sample(40_000, with_replacement=True, seed=0)


@pytest.fixture(scope="module")
def scheduler():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}) as cluster:
        yield cluster.scheduler_address


def test_score_keeps_every_column_and_the_order(densor, many, penguins_model):
    many.write_parquet("in.parquet")
    out = densor("score", "penguins", "in.parquet", "-o", "out.parquet", "--alpha", 0.1).out
    expected = many.hstack(penguins_model.score(many, alpha=0.1).select(SCORES))
    assert_frame_equal(pl.read_parquet("out.parquet"), expected, abs_tol=1e-3)
    assert f"Anomalies at alpha 0.1: {expected['anomaly'].sum():,}" in out


@pytest.mark.parametrize("output", ["out.csv", "out.xlsx", "out.jsonl.gz"])
def test_score_leaves_the_text_of_a_csv_file_as_it_was(densor, output):
    densor("score", "penguins", PENGUINS, "-o", output, "--explain")
    scored, source = read_table(Path(output)), read_table(PENGUINS)
    assert scored.columns == [*source.columns, *SCORES, "unseen", "reasons"]
    assert_frame_equal(scored.select(source.columns), source)


@pytest.mark.parametrize("alpha", [0.1, 1e-300])
def test_flagged_rows_get_their_own_reasons(densor, penguins, penguins_model, alpha):
    densor("score", "penguins", PENGUINS, "-o", "out.parquet", "--explain", "--alpha", alpha)
    scored, expected = pl.read_parquet("out.parquet"), penguins_model.score(penguins, alpha, explain=True)
    top_reason = pl.col("reasons").list.first().struct.field("column")
    assert_frame_equal(scored.select(top_reason), expected.select(pl.when("anomaly").then(top_reason)))


def test_a_bad_cell_is_named_and_the_old_output_stays(refused, many):
    bad = many.cast(pl.String)
    bad[39_000, "body_mass_g"] = "heavy"
    bad.write_csv("in.csv")
    Path("out.csv").write_text("old")
    line = refused("score", "penguins", "in.csv", "-o", "out.csv")
    assert "record 39001, column 'body_mass_g': expected a number, got 'heavy'" in line
    assert Path("out.csv").read_text() == "old"
    assert not list(Path().glob(".*"))


def test_extra_clashing_and_absent_columns(densor, refused, penguins):
    penguins.drop("sex").with_columns(risk=pl.lit("low")).write_csv("in.csv")
    score = ("score", "penguins", "in.csv", "-o", "out.csv")
    assert "already has a column 'risk'" in refused(*score)
    out = densor(*score, "--prefix", "new_").out
    assert "passed on unused: risk." in out and "unobserved: sex." in out
    assert pl.read_csv("out.csv").columns[-5:] == ["risk", *(f"new_{name}" for name in SCORES)]
    out = densor(*score, "--prefix", "new_", "--keep", "risk", "--keep", "island").out
    assert "unused" not in out and "unobserved: island, sex." in out


def test_upper_case_names_are_matched_and_a_misspelt_one_is_refused(densor, refused, penguins):
    penguins.with_columns(island=pl.lit("Mars")).rename(str.upper).write_csv("in.csv")
    densor("score", "penguins", "in.csv", "-o", "out.parquet", "--explain", "--alpha", 0.5)
    assert "Mars" in pl.read_parquet("out.parquet")["reasons"].explode().struct.field("value")
    penguins.rename({"island": "islnd"}).write_csv("in.csv")
    assert "'island'" in refused("score", "penguins", "in.csv", "-o", "out.csv")


@pytest.mark.parametrize("on_dask", [False, True])
def test_every_row_and_its_reasons_are_read_in_the_dialect_of_the_whole_source(
    densor, penguins, request, on_dask
):
    """Alone, the second file's 5.100 would be five grams."""
    heavy = penguins.head(1).with_columns(body_mass_g=5100).select("species", "body_mass_g", "bill_depth_mm")
    Path("in").mkdir()
    german = (
        penguins.select(heavy.columns)
        .cast(pl.String)
        .with_columns(pl.all().str.replace(".", ",", literal=True))
    )
    german.write_parquet("in/1.parquet")
    german.head(1).with_columns(body_mass_g=pl.lit("5.100"), bill_depth_mm=pl.lit("18")).write_parquet(
        "in/2.parquet"
    )
    heavy.with_columns(bill_depth_mm=18.0).write_parquet("plain.parquet")
    options = ("--explain", "--alpha", 0.9)
    densor("score", "penguins", "plain.parquet", "-o", "expected.parquet", *options)
    cluster = ("--scheduler", request.getfixturevalue("scheduler")) if on_dask else ()
    densor("score", "penguins", "in", "-o", "out.parquet", *options, *cluster)
    [row], [expected] = (
        pl.read_parquet(path).tail(1).to_dicts() for path in ("out.parquet", "expected.parquet")
    )
    assert row["risk"] == pytest.approx(expected["risk"], abs=1e-3)
    assert [r["text"] for r in row["reasons"]] == [r["text"] for r in expected["reasons"]] != []


def test_new_values_are_counted_by_column(densor, many):
    many.with_columns(pl.col("island") + ".").write_parquet("in.parquet")
    out = densor("score", "penguins", "in.parquet", "-o", "out.parquet").out
    assert "absent in training: 40,000 in island." in out


def test_a_terminated_command_leaves_nothing_behind(tmp_path):
    command = [sys.executable, "-m", "densor", "sample", "penguins", "-n", "100000000", "-o", "out.csv"]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        try:
            eventually(lambda: any(path.stat().st_size for path in tmp_path.glob(".out.csv.*")))
        finally:
            process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    assert [path.name for path in tmp_path.iterdir()] == ["models"]


def test_a_file_without_rows_gives_one_without_rows(densor, penguins):
    penguins.clear().write_csv("in.csv")
    densor("score", "penguins", "in.csv", "-o", "out.csv")
    assert Path("out.csv").read_text() == ",".join([*penguins.columns, *SCORES]) + "\n"


def test_the_printed_seed_draws_the_same_records(densor, registry):
    seed = int(densor("sample", "penguins", "-n", 9000, "-o", "out.parquet").out.split()[-1].rstrip("."))
    assert_frame_equal(pl.read_parquet("out.parquet"), registry.load("penguins").sample(9000, seed=seed))


def test_sample_obeys_values_sets_ranges_rules_and_a_file(densor):
    Path("wish.json").write_text('{"given": {"year": 2008}}')
    given = ["species=Adelie", "species=Gentoo", "body_mass_g=4000..4500", "flipper_length_mm=..210", "sex="]
    wishes = [word for pair in given for word in ("--given", pair)]
    wishes += ["--rule", "flipper_length_mm > 195", "--conditions", "wish.json"]
    densor("sample", "penguins", "-n", 50, "--seed", 1, "-o", "out.parquet", *wishes)
    complying = pl.read_parquet("out.parquet").filter(
        pl.col("species").is_in(["Adelie", "Gentoo"]),
        pl.col("body_mass_g").is_between(4000, 4500),
        pl.col("flipper_length_mm") <= 210,
        pl.col("flipper_length_mm") > 195,
        pl.col("sex").is_null(),
        year=2008,
    )
    assert complying.height == 50


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--given", "specie=Gentoo"], "'species'"),
        (["--given", "body_mass_g=5000..4000"], "body_mass_g"),
        (["--rule", "heavy"], "--rule takes a comparison"),
        (["--conditions", "absent.json"], "absent.json: No such file"),
        (["--seed", "-1"], "seed"),
        (["-o", "out.docx"], "unknown file type"),
    ],
)
def test_a_bad_wish_is_one_line_and_writes_nothing(refused, arguments, cause):
    assert cause in refused("sample", "penguins", "-n", 5, "-o", "out.csv", *arguments)
    assert [path.name for path in Path().iterdir()] == ["models"]


def test_dask_scores_partitioned_parquet_as_one_machine_does(densor, many, scheduler):
    many.write_parquet("in", partition_by="year")
    here = densor("score", "penguins", "in", "-o", "here.parquet").out
    there = densor("score", "penguins", "in", "-o", "there", "--scheduler", scheduler).out
    assert len(list(Path("there").iterdir())) == 3
    assert_frame_equal(pl.read_parquet("there"), pl.read_parquet("here.parquet"), abs_tol=1e-3)
    assert there == here.replace("here.parquet", "there")


def test_dask_draws_the_same_records_and_replaces_its_earlier_output(densor, scheduler):
    densor("sample", "penguins", "-n", 5, "-o", "there", "--scheduler", scheduler)
    sample = ("sample", "penguins", "-n", 140_000, "--seed", 7)
    densor(*sample, "-o", "there", "--scheduler", scheduler)
    densor(*sample, "-o", "here.parquet")
    assert len(list(Path("there").iterdir())) == 2
    assert_frame_equal(pl.read_parquet("there"), pl.read_parquet("here.parquet"))


def test_dask_names_a_bad_cell_and_never_replaces_other_files(refused, penguins, scheduler):
    Path("in").mkdir()
    text = penguins.cast(pl.String)
    text.write_parquet("in/part.0.parquet")
    text.with_columns(body_mass_g=pl.lit("heavy")).write_parquet("in/part.1.parquet")
    score = ("score", "penguins", "in", "--scheduler", scheduler)
    assert "record 345, column 'body_mass_g'" in refused(*score, "-o", "out")
    assert "is not an earlier output" in refused(*score, "-o", "in")
    assert not Path("out").exists()
