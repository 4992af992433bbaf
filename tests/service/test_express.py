"""The express lane and the gateway give the same answers, however the bytes of a request arrive."""

import pytest

from tests.service.traffic import about, connect, encoded, paused, replies_on, reply_on


def log_prob_on(connection):
    status, answer = reply_on(connection)
    assert status == 200
    return answer["results"][0]["log_prob"]


@pytest.fixture(scope="module")
def asked(server, penguins_model, records):
    """Requests and their right answers. A first call shows the server that scoring is quick."""
    server.http.post("/log_prob", json={"records": records[:2]})
    requests = [encoded("/log_prob", {"records": [record]}) for record in records[:8]]
    return requests, penguins_model.log_prob(records[:8]).to_list()


def test_both_ways_give_the_same_reply(server, asked, records):
    body, headers = {"records": records[:3]}, {"X-Request-ID": "same", "Cache-Control": "no-store"}
    before = server.metric("densor_express_requests_total")
    lane, gateway = (
        server.http.post(url, json=body, headers=headers) for url in ("/log_prob", "/log_prob?alpha=0.01")
    )

    assert lane.content == gateway.content
    assert dict(lane.headers) | {"date": ""} == dict(gateway.headers) | {"date": ""}
    assert server.metric("densor_express_requests_total") == before + 1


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
