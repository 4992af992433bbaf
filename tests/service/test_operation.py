"""Keys, logs, metrics and drift, on a server with two workers."""

import socket
import subprocess

import httpx
import psutil
import pytest

from tests.servers import SERVE, environment, eventually, free_port, is_listening, running
from tests.service.traffic import problem

ADDRESS = "ada@example.org"


@pytest.fixture(scope="module")
def pair(stocked):
    with running(stocked, workers=2, api_keys="first,second", access_log=True, log_level="debug") as server:
        eventually(lambda: sum(line["message"] == "serving" for line in server.logs()) == 2)
        yield server


def workers_of(server):
    return [psutil.Process(line["pid"]) for line in server.logs() if line["message"] == "serving"]


def through_each_worker(server, **request):
    """While one worker is suspended, the other takes the new connection."""
    for idle in workers_of(server):
        idle.suspend()
        try:
            with httpx.Client(
                base_url=server.url, headers=server.http.headers, trust_env=False, timeout=60
            ) as http:
                yield http.request(**request).raise_for_status()
        finally:
            idle.resume()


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


def test_without_keys_only_local_names_are_answered(server):
    for host in ["localhost:8000", "127.0.0.1", "[::1]:8000", "densor"]:
        assert server.http.get("/models", headers={"Host": host}).is_success
    assert problem(server.http.get("/models", headers={"Host": "example.org:8000"}), 401)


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


def test_a_port_taken_while_models_load_is_reported(stocked):
    port = free_port()
    env = environment(registry=stocked, port=port, workers=1)
    with subprocess.Popen(SERVE, env=env, stderr=subprocess.PIPE, text=True) as late:
        eventually(lambda: any(file.path.endswith(".db") for file in psutil.Process(late.pid).open_files()))
        with socket.create_server(("127.0.0.1", port)):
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
    assert pair.metric("densor_request_seconds_count", route="/log_prob", status="200") - before == 4
    assert pair.metric("densor_cache_lookups_total", result="hit") == 2
    assert pair.metric("densor_records_total", model="penguins") == 800
    assert pair.metric("densor_anomalies_total", model="penguins") == round(
        800 * report["scores"]["flagged"]["0.01"]
    )
    assert pair.metric("densor_drift_shift", model="penguins", version="1") == report["scores"]["shift"]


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


def test_workers_end_when_their_parent_is_killed(pair):
    """It stops the server, so it comes last."""
    pair.process.kill()

    assert eventually(lambda: not is_listening(pair.port))
