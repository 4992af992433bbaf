"""Costly requests, too many requests, callers who leave or stall, deadlines, and faults in the server."""

import gzip
import json
from contextlib import ExitStack, contextmanager

import httpx
import pytest

from densor.schemas.api import CSV
from tests.servers import eventually, is_listening, running
from tests.service import faulty
from tests.service.traffic import (
    about,
    connect,
    connections,
    encoded,
    is_closed,
    paused,
    problem,
    reply_on,
)

both_transports = pytest.mark.usefixtures("transport")


@pytest.fixture(scope="module")
def tight(stocked):
    with running(stocked, command=faulty.COMMAND, queue_rows=4000, queue_mb=8) as server:
        yield server


@pytest.fixture(scope="module")
def hasty(stocked):
    with running(stocked, command=faulty.COMMAND, deadline_seconds=0.3) as server:
        yield server


def logged(server, message):
    return sum(line["message"] == message for line in server.logs())


@contextmanager
def endless_requests(server, sizes):
    """Their work has begun inside the block, and has stopped after it."""
    began = logged(server, "began")
    with connections(server, len(sizes)) as opened:
        for connection, n in zip(opened, sizes, strict=True):
            connection.sendall(encoded("/sample", {"n": n, "seed": faulty.ENDLESS}))
        eventually(lambda: logged(server, "began") == began + len(sizes))
        yield
    eventually(
        lambda: logged(server, "stopped") == logged(server, "began"), seconds=45
    )  # Not by the deadline.
    eventually(lambda: server.metric("densor_queue_rows") == server.metric("densor_queue_bytes") == 0)


@both_transports
def test_callers_who_leave_disturb_nobody(server, penguins_model, records):
    with connections(server, 32) as opened:
        with paused(server):
            for index, connection in enumerate(opened):
                request = encoded("/log_prob", {"records": [records[index]], "explain": index % 3 == 0})
                connection.sendall(request[:-10] if index % 4 == 1 else request)
                if index % 2:
                    connection.close()
        scores = [reply_on(connection)[1]["results"][0]["log_prob"] for connection in opened[::2]]

    assert scores == about(penguins_model.log_prob(records[:32:2]).to_list())
    assert server.http.post("/log_prob", json={"records": records[:1]}).is_success


@both_transports
def test_endless_work_holds_up_nothing_and_stops_when_its_callers_leave(tight, records):
    abandoned = tight.metric("densor_request_seconds_count", route="/sample", status="499")
    with endless_requests(tight, [2, 4, 8, 16, 300, 300, 300, 300]):
        assert tight.http.post("/sample", json={"n": 1}).is_success
        assert tight.http.post("/log_prob", json={"records": records}).is_success
        assert tight.http.post("/unusual", content="sex\nmale\n", headers={"Content-Type": CSV}).is_success
        assert all(tight.http.get(path).is_success for path in ("/healthz", "/readyz", "/metrics", "/models"))

    assert tight.metric("densor_request_seconds_count", route="/sample", status="499") == abandoned + 8


@both_transports
def test_a_full_queue_refuses_large_requests_and_still_takes_small_ones(tight, records):
    with endless_requests(tight, [2000] * 4):
        refused = tight.http.post("/sample", json={"n": 300})

        assert (problem(refused, 429)["type"], refused.headers["retry-after"]) == ("overloaded", "1")
        assert tight.http.post("/log_prob", json={"records": records[:1]}).is_success
    assert tight.http.post("/sample", json={"n": 300}).is_success


@both_transports
@pytest.mark.parametrize("headers", [{"Content-Encoding": "gzip"}, {"Content-Type": CSV}])
def test_a_body_is_charged_for_what_it_unpacks_to(tight, headers):
    text = (
        b'{"records": []}' + b" " * (10 << 20)
        if "Content-Encoding" in headers
        else b"sex\n" + b"male\n" * 90_000
    )
    with endless_requests(tight, [100_000]):
        assert problem(tight.http.post("/log_prob", content=gzip.compress(text), headers=headers), 429)
    assert tight.http.post("/log_prob", content=gzip.compress(text), headers=headers).is_success


def test_a_declared_length_takes_no_room(tight):
    with connections(tight, 8) as uploading:
        for connection in uploading:
            connection.sendall(b"POST /log_prob HTTP/1.1\r\nContent-Length: 60000000\r\n\r\n{")
        eventually(lambda: tight.metric("densor_queue_bytes") == 8)

        assert tight.http.post("/sample", json={"n": 3000}).is_success


def test_the_largest_body_is_answered(server, records):
    record = json.dumps(records[0]).encode()[:-1].ljust((64 << 20) // 100_000 - 3) + b"}"
    body = b'{"records": [' + b",".join([record] * 100_000) + b"]}"

    assert len(server.http.post("/log_prob", content=body).json()["results"]) == 100_000


@both_transports
def test_a_fault_is_a_500_that_names_the_request_and_invites_no_retry(tight):
    response = tight.http.post("/sample", json={"seed": faulty.BROKEN})

    name = response.headers["x-request-id"]
    assert name in problem(response, 500)["msg"]
    assert "retry-after" not in response.headers
    assert [line["error"] for line in tight.logs() if line.get("request_id") == name] == ["ZeroDivisionError"]
    assert "ada@" not in tight.log_path.read_text()


@both_transports
@pytest.mark.parametrize("n", [1, 300])
def test_work_stops_at_the_deadline(hasty, n):
    assert problem(hasty.http.post("/sample", json={"n": n, "seed": faulty.ENDLESS}), 504)

    eventually(lambda: logged(hasty, "stopped") == logged(hasty, "began"))
    assert hasty.http.get("/readyz").is_success


@both_transports
def test_a_stalled_caller_is_cut_off(hasty):
    request = encoded("/sample", {"n": 1})
    with ExitStack() as stack:
        in_head, in_body = (stack.enter_context(connect(hasty)) for _ in range(2))
        in_head.sendall(request[:30])
        in_body.sendall(request[:-1])

        assert is_closed(in_head)
        assert is_closed(in_body)


def is_ready(server):
    try:
        return server.http.get("/readyz").is_success
    except httpx.TransportError:
        return False


def test_a_lone_worker_whose_work_will_not_stop_starts_anew(hasty):
    assert problem(hasty.http.post("/sample", json={"seed": faulty.DEAF}), 504)

    eventually(lambda: logged(hasty, "listening") == 2)
    assert eventually(lambda: is_ready(hasty))


def test_a_worker_that_loses_its_gpu_is_replaced_and_workers_end_with_their_parent(stocked):
    with running(stocked, command=faulty.COMMAND, workers=2) as server:
        eventually(lambda: logged(server, "serving") == 2)
        assert problem(server.http.post("/sample", json={"seed": faulty.GPU_LOST}), 500)

        eventually(lambda: logged(server, "serving") == 3)
        assert logged(server, "this worker cannot go on: the GPU has failed") == 1
        assert eventually(lambda: is_ready(server))
        server.process.kill()
        assert eventually(lambda: not is_listening(server.port))
