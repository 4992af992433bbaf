"""The express lane and the gateway give the same answers, however the bytes of a request arrive."""

import json
import socket

import pytest

from tests.service.traffic import NO_STORE, about, connect, encoded, is_closed, paused, replies_on, reply_on

pytestmark = pytest.mark.usefixtures("transport")


def log_prob_on(connection):
    status, answer = reply_on(connection)
    assert status == 200
    return answer["results"][0]["log_prob"]


@pytest.fixture
def asked(transport, penguins_model, records):
    """Requests and their right answers."""
    requests = [encoded("/log_prob", {"records": [record]}) for record in records[:8]]
    return requests, penguins_model.log_prob(records[:8]).to_list()


def test_the_fixture_picks_the_transport(server, transport, asked):
    before = server.metric("densor_express_requests_total")
    server.http.post("/sample", json={}).raise_for_status()
    with connect(server) as connection:
        connection.sendall(asked[0][0])
        log_prob_on(connection)

    assert server.metric("densor_express_requests_total") - before == (2 if transport == "express" else 0)


@pytest.mark.parametrize("record", [{"species": "Gentoo"}, {"species": []}], ids=["answer", "refusal"])
def test_a_chunked_body_gets_the_same_reply(server, record):
    body, headers = json.dumps({"records": [record]}).encode(), {"X-Request-ID": "same", **NO_STORE}
    whole, chunked = (server.http.post("/log_prob", content=x, headers=headers) for x in (body, iter([body])))

    assert (whole.status_code, whole.content) == (chunked.status_code, chunked.content)
    assert dict(whole.headers) | {"date": ""} == dict(chunked.headers) | {"date": ""}


def test_a_request_may_be_cut_anywhere(server, asked):
    [request, *_], [expected, *_] = asked
    with connect(server) as connection:
        for cut in range(1, len(request), 7):
            connection.sendall(request[:cut])
            server.http.get("/healthz")  # By now the server has read the first part.
            connection.sendall(request[cut:])
            assert log_prob_on(connection) == about(expected)


def test_pipelined_requests_are_answered_in_order(server, asked):
    requests, expected = asked
    with connect(server) as connection:
        with paused(server):
            connection.sendall(b"".join(requests[:4]))
        for request in requests[4:]:
            connection.sendall(request)
        replies = replies_on(connection, len(requests))

    assert [answer["results"][0]["log_prob"] for _, answer in replies] == about(expected)


def test_a_body_that_looks_like_a_request_stays_a_body(server, asked):
    [request, other, *_], [_, expected, *_] = asked
    with connect(server) as connection:
        connection.sendall(encoded("/sample", request).removesuffix(request))
        server.http.get("/healthz")
        connection.sendall(request)
        assert reply_on(connection)[0] == 422

        connection.sendall(other)
        assert log_prob_on(connection) == about(expected)


def test_a_connection_closes_when_asked_to(server, asked):
    [request, *_], [expected, *_] = asked
    with connect(server) as connection:
        connection.sendall(request.replace(b"\r\n", b"\r\nConnection: close\r\n", 1))

        assert log_prob_on(connection) == about(expected)
        assert connection.recv(1) == b""


def test_an_offer_to_upgrade_is_passed_over(server, asked):
    [request, other, *_], expected = asked
    offer = b"\r\nConnection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
    with connect(server) as connection:
        connection.sendall(request.replace(b"\r\n", offer, 1) + other)

        assert [answer["results"][0]["log_prob"] for _, answer in replies_on(connection, 2)] == about(
            expected[:2]
        )


@pytest.mark.parametrize("n", [1, 50_000])
def test_a_caller_who_has_closed_only_its_sending_half_is_answered(server, n):
    with connect(server) as connection:
        connection.sendall(encoded("/sample", {"n": n}))
        connection.shutdown(socket.SHUT_WR)

        assert len(reply_on(connection)[1]["records"]) == n
        assert is_closed(connection)


def test_a_head_without_end_is_cut_off(server):
    with connect(server) as connection, pytest.raises(ConnectionError):
        connection.sendall(b"POST /log_prob HTTP/1.1\r\n")
        for _ in range(100_000):
            connection.sendall(b"X-Padding: %b\r\n" % (b"x" * 1000))
