"""Summaries against a plain count, and what must not change them."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import densor
from densor.cli.main import run
from densor.history import files
from densor.history.reading import reading
from densor.tables.io.sources import Source


def summary(model, cells, name):
    return cells[model.table.names.index(name)]


def test_summaries_are_what_a_plain_count_gives(model, march):
    cells, day = model.parse(march), timedelta(days=1)
    for row in [*range(0, march.height, 97), *(march["is_fraud"] == 1).arg_true()[-15:]]:
        now = march.row(row, named=True)
        earlier = march.filter(pl.col("time") < now["time"])
        own = earlier.filter(customer_id=now["customer_id"]).tail(model.table.events.entities[0].kept)
        there = earlier.filter(terminal_id=now["terminal_id"]).tail(model.table.events.entities[1].kept)
        known = there.filter(pl.col("time").is_between(now["time"] - 9 * day, now["time"] - 2 * day))
        expected = {
            "customer_id: earlier events": own.height,
            "customer_id: events in the last day": (own["time"] >= now["time"] - day).sum(),
            "customer_id: earlier events with this terminal_id": (
                (own["terminal_id"] == now["terminal_id"]).sum() if own.height else np.nan
            ),
            "customer_id: last gap": own["time"].diff()[-1].total_seconds() if own.height > 1 else np.nan,
            "terminal_id: share of known anomalies over 7 days": known["is_fraud"].mean() or 0,
        }
        found = [summary(model, cells, name)[row] for name in expected]
        np.testing.assert_allclose(found, list(expected.values()), atol=0.0051)


def test_later_rows_and_young_labels_change_no_score(model, march, april):
    now, time = april["time"][2000], pl.col("time")
    changed = april.with_columns(
        amount=pl.when(time > now).then(pl.col("amount") * 9).otherwise("amount"),
        customer_id=pl.when(time > now).then(pl.col("customer_id").shuffle(0)).otherwise("customer_id"),
        is_fraud=pl.when(time > now - timedelta(days=2)).then(1).otherwise("is_fraud"),
    )
    before, after = (model.score(rows, history=march) for rows in (april, changed))
    assert_frame_equal(after[:2001], before[:2001], check_exact=True)
    assert (after["risk"] != before["risk"])[2001:].mean() > 0.5


def test_old_labels_count(model, march):
    innocent = march.with_columns(is_fraud=0)
    name = "terminal_id: known anomalies in a row"
    assert summary(model, model.parse(march), name).max() > 3
    assert not summary(model, model.parse(innocent), name).any()


def test_order_duplicates_and_the_split_into_history_change_nothing(model, march):
    whole, order = model.parse(march), np.random.default_rng(0).permutation(march.height)
    np.testing.assert_array_equal(model.parse(march[order]), whole[:, order])
    again = pl.concat(
        [march[:4000], march[:900], march[4500:].with_columns(is_fraud=None)], how="vertical_relaxed"
    )
    np.testing.assert_array_equal(model.parse(march[4000:], again), whole[:, 4000:])
    np.testing.assert_array_equal(model.parse(march[4980:].to_dicts(), march[:4980]), whole[:, 4980:])


def test_a_streamed_file_gets_the_same_summaries(model, march, april, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MOST_EVENTS", 200)
    monkeypatch.setattr(files, "BLOCK_ROWS", 700)
    rows = april.sample(fraction=1, shuffle=True, seed=1)
    rows.write_csv(tmp_path / "april.csv")
    march.write_parquet(tmp_path / "march.parquet")
    source = Source(tmp_path / "april.csv")
    with reading(model.table, source, Source(tmp_path / "march.parquet")) as reader:
        parts = [reader.cells(model.table, batch, 1500 * n) for n, batch in enumerate(source.batches(1500))]
    np.testing.assert_array_equal(np.hstack(parts), model.parse(rows, march))


def test_the_command_line_and_dask_give_the_librarys_scores(model, registry, march, april, tmp_path):
    distributed = pytest.importorskip("distributed")
    april.write_parquet(tmp_path / "april.parquet", row_group_size=1000)
    march.write_csv(tmp_path / "march.csv")
    command = ["score", "payments", f"{tmp_path}/april.parquet", "--history", f"{tmp_path}/march.csv"]
    cluster = distributed.LocalCluster(
        1, processes=False, host="127.0.0.1", protocol="tcp", dashboard_address=None
    )
    with cluster:
        for output, more in ("here.parquet", []), ("there", ["--scheduler", cluster.scheduler_address]):
            with pytest.raises(SystemExit, match="0"):
                run([*command, "-o", f"{tmp_path}/{output}", "--registry", str(registry), *more])
            risk = pl.read_parquet(tmp_path / output)["risk"]
            np.testing.assert_allclose(risk, model.score(april, history=march)["risk"], atol=1e-3)


def test_a_new_entity_is_no_error_and_an_omitted_one_is_missing(model, april):
    record = april.drop("is_fraud").row(0, named=True)
    unnamed = {name: value for name, value in record.items() if name != "terminal_id"}
    scores = model.score([record | {"customer_id": "nobody"}, unnamed])
    assert scores["missing"].to_list() == [[], ["terminal_id"]] and not scores["anomaly"].any()


def test_no_entity_is_stored(registry, march):
    stored = b"".join(path.read_bytes() for path in registry.rglob("*") if path.is_file())
    assert not [value for value in {*march["customer_id"], *march["terminal_id"]} if value.encode() in stored]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"entity": "custmer_id"}, "did you mean 'customer_id'"),
        ({"entity": "payment_id"}, "has no history"),
        ({"entity": "customer_id", "time": "amount"}, "holds no dates"),
        ({"entity": "customer_id", "label_delay": "7d"}, "name the --label"),
        ({"entity": "customer_id", "label": "is_fraud", "label_delay": "soon"}, "such as 7d"),
        ({"time": "time"}, "name their --entity"),
    ],
)
def test_options_that_make_no_sense_are_refused(march, options, message):
    with pytest.raises(densor.InputError, match=message):
        densor.fit(march, **options)
