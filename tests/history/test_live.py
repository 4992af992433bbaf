"""A running service that remembers events, in each of its stores."""

import shutil
import time
from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest
from pydantic_core import from_json

import densor
from densor.cli.main import run
from densor.history.live import LiveHistory
from densor.history.log import EVENT
from densor.history.memory import LATE_EVENTS, MOST_PIECES, Memory
from densor.history.stores.base import HistoryUnavailableError
from densor.history.stores.opening import open_store
from densor.schemas.settings import Settings
from tests.servers import durable_redis, eventually, free_port, running

needs_redis = pytest.mark.skipif(not shutil.which("redis-server"), reason="needs redis-server")


@contextmanager
def a_store(kind, folder):
    """The settings that name it."""
    if kind == "sqlite":
        yield {"history_dir": folder}
        return
    with durable_redis(folder, port := free_port()):
        yield {"history_dir": folder, "history_url": f"redis://127.0.0.1:{port}"}


STORES = ["sqlite", pytest.param("redis", marks=needs_redis)]


@pytest.fixture(params=STORES)
def store(request, tmp_path):
    with a_store(request.param, tmp_path) as settings:
        yield settings


def records(frame):
    return from_json(frame.write_json())


def post(server, path, rows, **options):
    answer = server.http.post(path, json={"model": "payments", "records": records(rows), **options})
    assert answer.status_code == 200, answer.text
    return answer.json()


def risks(server, rows, **options):
    return [score["risk"] for score in post(server, "/log_prob", rows, **options)["results"]]


def test_a_replay_gets_the_files_scores_and_survives_a_kill(
    store, registry, model, march, april, tmp_path, monkeypatch
):
    rows = april[:700]
    expected, unlabelled = model.score(rows, history=march)["risk"].to_numpy(), rows.drop("is_fraud")
    march.write_csv(tmp_path / "march.csv")
    for name, value in store.items():
        monkeypatch.setenv(f"DENSOR_{name.upper()}", str(value))
    with pytest.raises(SystemExit, match="0"):
        run(["remember", "payments", str(tmp_path / "march.csv"), "--registry", str(registry)])

    with running(registry, **store) as server:
        found, start = [], 0
        for size in [1] * 60 + [7] * 20 + [200]:
            found += risks(server, unlabelled[start : start + size], remember=True)
            assert post(server, "/events", rows[start : start + size])["remembered"] == size
            start += size
        np.testing.assert_allclose(found, expected[:400], atol=1e-3)
        # A retry has no label, and must not take away the one that has come since.
        np.testing.assert_allclose(risks(server, unlabelled[:400], remember=True), found, atol=1e-3)
        for process in server.family():
            process.kill()

    with running(registry, workers=2, **store) as server, densor.Client(server.url) as client:
        remote = client.model("payments")
        np.testing.assert_allclose(remote.score(rows[400:])["risk"], expected[400:], atol=1e-3)
        alone = model.score(rows[:50], history=march[:2000])["risk"]
        np.testing.assert_allclose(remote.score(rows[:50], history=march[:2000])["risk"], alone, atol=1e-3)

        record, customer = rows[600], rows[600, "customer_id"]
        before = risks(server, record)
        [timelines] = post(server, "/history", record)["results"]
        theirs = pl.concat([march, rows[:400]]).filter(customer_id=customer)
        assert [event["values"]["amount"] for event in timelines["customer_id"]][-9:] == theirs["amount"][
            -9:
        ].to_list()
        [sent] = post(server, "/history", record, history=records(theirs))["results"]
        assert sent["customer_id"] == timelines["customer_id"]
        assert remote.forget("customer_id", customer) == theirs.height
        assert post(server, "/history", record)["results"][0]["customer_id"] == []
        without = pl.concat([march, rows[:400]]).filter(pl.col("customer_id") != customer)
        assert risks(server, record) == pytest.approx(model.score(record, history=without)["risk"], abs=1e-3)
        assert risks(server, record) != before

    stored = b"".join(
        path.read_bytes() for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".csv"
    )
    assert not [
        name for name in {*march["customer_id"], *march["payment_id"][:99]} if name.encode() in stored
    ]


@needs_redis
def test_without_its_store_the_service_refuses_and_then_recovers(registry, model, march, april, tmp_path):
    port, record = free_port(), april.filter(pl.col("customer_id") == march[-1, "customer_id"])[0]
    body = {"model": "payments", "records": records(record)}
    with running(registry, history_dir=tmp_path, history_url=f"redis://127.0.0.1:{port}") as server:
        assert server.http.get("/readyz").status_code == 503
        with durable_redis(tmp_path, port) as redis:
            eventually(lambda: server.http.get("/readyz").is_success)
            post(server, "/events", march)
            before = risks(server, record)
            redis.process.kill()
        refusal = server.http.post("/log_prob", json=body)
        assert (refusal.status_code, refusal.json()["detail"][0]["type"]) == (503, "no_history")
        assert server.http.post("/log_prob", json=body | {"history": []}).is_success
        with durable_redis(tmp_path, port):
            eventually(lambda: server.http.post("/log_prob", json=body).is_success)
            assert risks(server, record) == before

        timeless = server.http.post("/events", json={"records": records(record.drop("time"))})
        assert (timeless.status_code, timeless.json()["detail"][0]["loc"]) == (
            422,
            ["body", "records", 0, "time"],
        )


def test_one_senders_records_are_no_history_for_anothers(store, model, april):
    history = LiveHistory(Memory(Settings(**store)), "payments", model.table)
    sources = [april[:300].to_dicts(), april[300:600].to_dicts()]
    history.summarise(sources, cells := model.table.parse(april[:600]), None, remember=False)
    np.testing.assert_array_equal(cells, np.hstack([model.parse(source) for source in sources]))
    history.summarise([april], cells := model.table.parse(april), None, remember=False)
    np.testing.assert_array_equal(cells, model.parse(april))


def test_history_is_bounded_and_another_version_reads_it(store, model, march):
    memory, busy = Memory(Settings(**store)), march[:600].with_columns(customer_id=pl.lit("C1"))
    history = LiveHistory(memory, "payments", model.table)
    for part in busy.iter_slices(3):
        history.remember([part], model.table.parse(part))
    [kept] = memory.recall(np.array([history.recorder.key(0, "C1")], np.uint64)).values()
    assert len(kept) <= (model.table.events.entities[0].kept + LATE_EVENTS + MOST_PIECES) * EVENT.itemsize

    few = {"schedule": {"steps": 5}, "architecture": {"width": 32}}
    later = densor.fit(march, inherit=model, ignore=["shop"], recipe=few)
    successor, record = LiveHistory(memory, "payments", later.table), busy[-1]
    successor.summarise([record], cells := later.table.parse(record), None, remember=False)
    usual = later.table.names.index("customer_id: usual amount")
    assert cells[usual] == later.parse(record, busy)[usual]


def test_pieces_expire_and_another_key_is_refused(store):
    opened, _ = open_store(Settings(**store))
    assert opened.append({2**64 - 1: b"a", 1: b"b"}, 1) == [[b"a"], [b"b"]]
    time.sleep(1.1)
    assert opened.append({2**64 - 1: b""}, 1) == [[]]
    for _ in range(256):
        opened.sweep()
    assert not any(opened.holding(b"b"))
    with pytest.raises(HistoryUnavailableError, match="another key"):
        open_store(Settings(**store, history_key="sixteen letters or more"))
