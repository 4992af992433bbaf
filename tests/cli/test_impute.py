"""The command line, HTTP and the client fill cells as the library does."""

import io
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from densor import Client, save
from densor.examples import PENGUINS
from tests.servers import running

MOST_RECORDS = 200
"""Fewer than the table has, so that the client must split it."""


@pytest.fixture(scope="module")
def server(tmp_path_factory, penguins_model):
    save(penguins_model, "penguins", folder := tmp_path_factory.mktemp("models"))
    with running(folder, max_records=MOST_RECORDS) as server:
        yield server


@pytest.mark.parametrize("seed", [None, 5])
def test_the_command_fills_a_file(densor, registry, penguins_model, penguins, seed):
    options = [] if seed is None else ["--seed", seed]
    result = densor("impute", "penguins", PENGUINS, "-o", "filled.csv", *options)
    filled = pl.read_csv("filled.csv")
    assert_frame_equal(filled, penguins_model.impute(penguins, seed))
    assert not any(column.has_nulls() for column in filled)
    assert f"Filled {sum(penguins.null_count().row(0))} cells in 344 rows" in result.out


def test_other_cells_and_columns_stay_as_they_were_written(densor, registry):
    Path("birds.csv").write_text("ring,Species,flipper_length_mm,body_mass_g\n007,,221,5600.0\n")
    densor("impute", "penguins", "birds.csv", "-o", "filled.csv")
    assert Path("filled.csv").read_text().splitlines() == [
        "ring,Species,flipper_length_mm,body_mass_g",
        "007,Gentoo,221,5600.0",
    ]


def test_over_http_a_null_is_filled_and_an_omitted_key_is_not(server):
    record = {"species": None, "flipper_length_mm": 221, "body_mass_g": 5600}
    answer = server.http.post("/impute", json={"records": [record]}).json()
    assert answer == {"model": "penguins", "version": 1, "records": [record | {"species": "Gentoo"}]}


def test_over_http_a_table_comes_back_filled(server, penguins_model, penguins):
    rows, headers = penguins.head(20), {"Content-Type": "text/csv", "Accept": "text/csv"}
    answer = server.http.post("/impute?seed=5", content=rows.write_csv(), headers=headers)
    assert_frame_equal(pl.read_csv(io.StringIO(answer.text)), penguins_model.impute(rows, 5))


@pytest.mark.parametrize("seed", [None, 5])
def test_the_client_draws_the_same_values_however_it_splits_a_frame(server, penguins_model, penguins, seed):
    with Client(server.url) as client:
        remote = client.model("penguins")
        assert_frame_equal(remote.impute(penguins, seed), penguins_model.impute(penguins, seed))
        record = penguins.row(3, named=True)
        assert remote.impute(record, seed) == penguins_model.impute(record, seed)
