"""Keys, logs, metrics and drift, on a server with two workers."""

import os
import shutil
import signal
import socket
import subprocess

import httpx
import psutil
import pytest

from densor.registry.version import WEIGHTS
from tests.servers import SERVE, environment, eventually, free_port, is_listening, running
from tests.service.traffic import connections, encoded, problem, reply_on

ADDRESS = "ada@example.org"


@pytest.fixture(scope="module")
def temporary(tmp_path_factory):
    return tmp_path_factory.mktemp("temporary")


@pytest.fixture(scope="module")
def pair(stocked, temporary):
    registry = shutil.copytree(stocked, temporary / "models")
    shutil.copytree(registry / "penguins" / "1", registry / "penguins" / "2")
    settings = {"workers": 2, "api_keys": "first,second", "access_log": True, "log_level": "debug"}
    with running(registry, command=("env", f"TMPDIR={temporary}", *SERVE), **settings) as server:
        eventually(lambda: len(workers_of(server)) == 2)
        yield server


def workers_of(server):
    return [psutil.Process(line["pid"]) for line in server.logs() if line.get("reference") == "penguins"]


def through_each_worker(server, pause=True, **request):
    """While one worker is suspended, the other takes the new connection. With `pause` it stays suspended."""
    for idle in workers_of(server):
        with httpx.Client(
            base_url=server.url, headers=server.http.headers, trust_env=False, timeout=60
        ) as http:
            idle.suspend()
            try:
                eventually(lambda idle=idle: idle.status() == psutil.STATUS_STOPPED)
                http.get("/healthz")
                if not pause:
                    idle.resume()
                response = http.request(**request)
            finally:
                idle.resume()
            yield response.raise_for_status()


@pytest.mark.usefixtures("transport")
def test_keys_guard_all_that_reveals_a_model(pair, records):
    routes = pair.http.get("/openapi.json").json()["paths"]
    guarded = [(method, path) for path in routes.keys() - {"/healthz", "/readyz"} for method in routes[path]]
    for key in ["", "Bearer", "Bearer firs", "Bearer first,second", "Basic first", "first"]:
        headers = {"Authorization": key}
        assert problem(pair.http.post("/log_prob", json={"records": records[:1]}, headers=headers), 401)
        for method, path in guarded:
            assert problem(pair.http.request(method, path.format(model="penguins"), headers=headers), 401)
        for path in ["/", "/healthz", "/readyz", "/docs", "/openapi.json"]:
            assert pair.http.get(path, headers=headers).is_success
    assert pair.http.get("/models", headers={"Authorization": "bearer second"}).is_success


@pytest.mark.usefixtures("transport")
def test_without_keys_only_local_names_are_answered(server):
    for host in ["localhost:8000", "127.0.0.1", "[::1]:8000", "densor"]:
        assert server.http.get("/models", headers={"Host": host}).is_success
    assert problem(server.http.get("/models", headers={"Host": "example.org:8000"}), 401)
    assert problem(server.http.post("/sample", json={}, headers={"Host": "example.org"}), 401)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"host": "0.0.0.0"}, "DENSOR_API_KEYS"), ({"api_keys": ","}, "keys"), ({}, "in use")],
)
def test_a_refused_start_is_one_line(server, stocked, settings, cause):
    env = environment(registry=stocked, port=server.port, **settings)
    run = subprocess.run(SERVE, env=env, capture_output=True, text=True, timeout=120)

    assert run.returncode != 0
    assert cause in run.stderr
    assert len(run.stderr.strip().splitlines()) == 1


def test_a_port_taken_while_models_load_is_reported(registry):
    """The server reads the weights from a pipe, so its load cannot end before the port is taken."""
    port, pipe = free_port(), registry.root / "penguins" / "1" / WEIGHTS
    weights = pipe.read_bytes()
    pipe.unlink()
    os.mkfifo(pipe)
    env = environment(registry=registry.root, port=port, workers=1)
    with subprocess.Popen(SERVE, env=env, stderr=subprocess.PIPE, text=True) as late:
        with pipe.open("wb") as file:
            taken = socket.create_server(("127.0.0.1", port))
            file.write(weights)
        with taken:
            errors = late.communicate(timeout=120)[1]

    assert late.returncode != 0
    assert "in use" in errors.splitlines()[-1]
    assert '"listening"' not in errors


def test_metrics_and_drift_add_up_over_workers_and_count_cache_hits(pair, records):
    heavy = {"records": [record | {"body_mass_g": record["body_mass_g"] + 3000} for record in records[:200]]}
    before = pair.metric("densor_request_seconds_count", route="/log_prob", status="200")
    assert pair.http.get("/models/penguins/drift").json()["drifted"] is False

    for _ in range(2):
        list(through_each_worker(pair, method="POST", url="/log_prob", json=heavy))

    eventually(lambda: pair.http.get("/models/penguins/drift").json()["records"] == 800)
    for response in through_each_worker(pair, method="GET", url="/models/penguins/drift"):
        report = response.json()
        assert (report["records"], report["window_seconds"], report["drifted"]) == (800, 3600, True)
        assert report["columns"][0]["name"] == "body_mass_g"
    eventually(
        lambda: pair.metric("densor_request_seconds_count", route="/log_prob", status="200") - before == 4
    )
    assert pair.metric("densor_cache_lookups_total", result="hit") == 2
    assert pair.metric("densor_records_total", model="penguins") == 800
    assert pair.metric("densor_anomalies_total", model="penguins") == round(
        800 * report["scores"]["flagged"]["0.01"]
    )
    assert pair.metric("densor_drift_shift", model="penguins", version="1") == report["scores"]["shift"]


def test_every_worker_reports_the_drift_of_a_version_that_only_one_holds(pair):
    pair.http.post("/log_prob", json={"model": "penguins@2", "records": [{"body_mass_g": 100}] * 500})

    def reported():
        scrapes = through_each_worker(pair, method="GET", url="/metrics", pause=False)
        return all(
            'densor_drifted{model="penguins",version="2"} 1' in scrape.text for scrape in list(scrapes)
        )

    assert eventually(reported)


def test_counts_outlast_a_cleaning_of_the_temporary_folder(pair, temporary):
    def counts():
        return pair.metric("densor_records_total"), pair.http.get("/models/penguins/drift").json()["records"]

    before = counts()
    [folder] = temporary.glob("densor-*")
    folder.rename(temporary / "removed")
    pair.http.post("/log_prob", json={"records": [{"body_mass_g": 4001}]}).raise_for_status()

    assert eventually(lambda: counts() == (before[0] + 1, before[1] + 1))


def test_one_keys_holder_cannot_tell_what_another_has_asked(pair):
    def cache_state(key):
        body, headers = {"records": [{"body_mass_g": 4321}]}, {"Authorization": f"Bearer {key}"}
        return pair.http.post("/log_prob", json=body, headers=headers).headers["x-cache"]

    assert [cache_state(key) for key in ("first", "second", "first")] == ["miss", "miss", "hit"]


def test_drift_forgets_what_has_left_its_window(stocked, records):
    with running(stocked, drift_seconds=1) as server:
        server.http.post("/log_prob", json={"records": records})
        eventually(lambda: server.metric("densor_records_total") == len(records))
        assert eventually(lambda: server.http.get("/models/penguins/drift").json()["records"] == 0)


def test_logs_name_requests_and_hold_no_record_or_key(pair):
    for body in [{"records": [{"year": ADDRESS}]}, {"records": [{ADDRESS: 1}]}, {"model": ADDRESS}]:
        pair.http.post("/log_prob", json=body)
    pair.http.get(f"/models/{ADDRESS}?who={ADDRESS}")
    named = pair.http.post("/sample", json={}, headers={"X-Request-ID": "order-17"})
    unsafe = pair.http.get("/healthz", headers={"X-Request-ID": ADDRESS})

    line = eventually(lambda: [line for line in pair.logs() if line.get("request_id") == "order-17"])[0]
    assert (line["route"], line["status"], named.headers["x-request-id"]) == ("/sample", 200, "order-17")
    assert unsafe.headers["x-request-id"] != ADDRESS
    assert ADDRESS not in pair.log_path.read_text() + pair.http.get("/metrics").text
    assert "first" not in pair.log_path.read_text()


def test_sigterm_closes_the_port_and_lets_requests_under_way_finish(pair):
    """It stops the server, so it comes last."""
    request = encoded("/sample", {"n": 2000}).replace(b"\r\n", b"\r\nAuthorization: Bearer first\r\n", 1)
    with connections(pair, 1) as [connection]:
        connection.sendall(request[:-1])
        list(through_each_worker(pair, method="GET", url="/healthz"))  # By now the first part has been read.
        pair.process.send_signal(signal.SIGTERM)
        eventually(lambda: not is_listening(pair.port))
        connection.sendall(request[-1:])

        assert len(reply_on(connection)[1]["records"]) == 2000
    assert pair.process.wait(60) == 0
