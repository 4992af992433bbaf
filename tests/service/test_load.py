"""Large requests, too many requests, callers who leave, deadlines and shutdown."""

import json
import select
import signal

import pytest

from tests.servers import eventually, is_listening, running
from tests.service.traffic import (
    about,
    at_once,
    connect,
    connections,
    encoded,
    paused,
    problem,
    reply_on,
)

LARGEST_SAMPLE = ("/sample", {"n": 100_000})
SLOW_SAMPLE = ("/sample", {"n": 100_000, "rules": [{"left": "bill_depth_mm", "op": ">", "right": 20}]})


def is_answered(connection):
    return bool(select.select([connection], [], [], 0)[0])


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


def test_work_stops_when_its_caller_leaves(server):
    def abandoned():
        return server.metric("densor_request_seconds_count", route="/sample", status="499")

    before, rows = abandoned(), server.metric("densor_batch_rows_sum")
    with connect(server) as connection:
        connection.sendall(encoded(*SLOW_SAMPLE))

    eventually(lambda: abandoned() > before)
    eventually(lambda: server.metric("densor_queue_rows") == 0)
    assert server.metric("densor_batch_rows_sum") - rows < 50_000


def test_small_requests_get_between_the_slices_of_large_ones(server, records):
    record = json.dumps(records[0]).encode()[:-1].ljust((64 << 20) // 100_000 - 3) + b"}"
    largest_body = b'{"records": [' + b",".join([record] * 100_000) + b"]}"
    with connections(server, 2) as large:
        large[0].sendall(encoded("/log_prob", largest_body))
        large[1].sendall(encoded(*LARGEST_SAMPLE))
        overtaken = 0
        while not any(map(is_answered, large)):
            small = [("/log_prob", {"records": records[:1]}), ("/sample", {"n": 1})]
            assert all(server.http.post(path, json=body).is_success for path, body in small)
            assert server.http.get("/healthz").is_success
            overtaken += 1

        assert overtaken >= 5
        assert len(reply_on(large[0])[1]["results"]) == len(reply_on(large[1])[1]["records"]) == 100_000


@pytest.fixture(scope="module")
def strict(stocked):
    with running(stocked, queue_rows=1000, deadline_seconds=2) as server:
        yield server


def test_a_full_queue_refuses_large_requests_and_still_takes_small_ones(strict, records):
    replies = at_once(strict, [("/sample", {"n": 300})] * 12)
    assert sorted(status for status, _ in replies) == [200] * 4 + [429] * 8

    with connections(strict, 4) as uploading:
        for connection in uploading:
            connection.sendall(b"POST /log_prob HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n{")
        strict.http.get("/healthz")
        refused = strict.http.post("/sample", json={"n": 300})

        assert (problem(refused, 429)["type"], refused.headers["retry-after"]) == ("overloaded", "1")
        assert strict.http.post("/log_prob", json={"records": records[:1]}).is_success
        assert [reply_on(connection)[0] for connection in uploading] == [504] * 4
    assert strict.http.post("/sample", json={"n": 300}).is_success


def test_a_stuck_batch_means_504_and_not_ready(stocked):
    with running(stocked, deadline_seconds=0.005) as server, connect(server) as connection:
        assert server.http.get("/readyz").is_success
        rare = {"left": {"bill_depth_mm": 1, "bill_length_mm": -1}, "op": ">", "right": 0}
        connection.sendall(encoded("/sample", {"n": 8192, "rules": [rare]}))

        assert reply_on(connection)[0] == 504
        assert "batcher" in problem(server.http.get("/readyz"), 503)["msg"]
        assert server.http.get("/healthz").is_success
        eventually(lambda: server.http.get("/readyz").is_success)


def test_sigterm_lets_requests_under_way_finish(strict):
    """It stops the server, so it comes last."""
    request = encoded("/sample", {"n": 2000})
    with connections(strict, 1) as [connection]:
        connection.sendall(request[:-1])
        strict.http.get("/healthz")
        strict.process.send_signal(signal.SIGTERM)
        eventually(lambda: not is_listening(strict.port))
        connection.sendall(request[-1:])

        assert len(reply_on(connection)[1]["records"]) == 2000
    assert strict.process.wait(60) == 0
