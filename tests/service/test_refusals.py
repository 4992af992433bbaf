"""Bad and oversized input gets a strict JSON refusal that names its place."""

import gzip
import json

import pytest

from densor.schemas.api import ARROW, CSV, PARQUET
from tests.service.traffic import connect, problem, reply_on

pytestmark = pytest.mark.usefixtures("transport")

MIB = 1 << 20


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("NaN", "send null"),
        ("Infinity", "send null"),
        ("-Infinity", "send null"),
        ("1e999", "out of range"),
        ("9" * 400, "number"),
        ('"\\ud800 is half a character"', "malformed"),
        ("[" * 50 + "]" * 50, "expected a number"),
        ("[" * 100_000 + "]" * 100_000, "nested too deeply"),
    ],
    ids=lambda text: text[:12],
)
def test_values_that_are_no_finite_number(server, value, cause):
    for path, body in [
        ("/log_prob", '{"records": [{"body_mass_g": %s}]}'),
        ("/conditional", '{"records": [{"body_mass_g": %s}], "targets": ["sex"]}'),
    ]:
        assert cause in problem(server.http.post(path, content=body % value), 422)["msg"]
    assert problem(server.http.post("/sample", content='{"given": {"body_mass_g": ' + value + "}}"), 422)


@pytest.mark.parametrize(
    ("path", "body", "loc"),
    [
        ("/log_prob", "", []),
        ("/log_prob", "[]", []),
        ("/log_prob", {}, ["records"]),
        ("/log_prob", {"records": {"sex": "male"}}, ["records"]),
        ("/log_prob", {"records": [{"sex": "male"}, 3]}, ["records", 1]),
        ("/log_prob", {"records": [{"sex": "male"}, {}]}, ["records", 1]),
        ("/log_prob", {"records": [{"sex": "male"}] * 5000 + [{"sexx": "male"}]}, ["records", 5000, "sexx"]),
        ("/log_prob", {"records": [], "alpha": 2}, ["alpha"]),
        ("/log_prob?explian=true", {"records": []}, ["explian"]),
        ("/conditional", {"records": [{}]}, []),
        ("/sample", {"n": 0}, ["n"]),
        ("/sample", {"rules": [{"left": 1, "op": "<", "right": "year"}] * 33}, ["rules"]),
        ("/sample", {"given": {"year": {"mni": 2008}}}, ["given", "year"]),
        ("/sample", {"given": {"year": {"min": 2009, "max": 2008}}}, ["given", "year"]),
    ],
)
def test_bad_content_is_422_at_its_place(server, path, body, loc):
    response = server.http.post(path, content=body if isinstance(body, str) else json.dumps(body))

    assert problem(response, 422)["loc"] == ["body", *loc]


@pytest.mark.parametrize(
    "headers",
    [
        {"Content-Type": ARROW},
        {"Content-Type": PARQUET},
        {"Content-Encoding": "gzip"},
        {"Content-Encoding": "br"},
    ],
)
def test_a_body_that_is_not_what_it_claims(server, headers):
    assert problem(server.http.post("/log_prob", content=b"sex\nmale\n", headers=headers), 422)


@pytest.mark.parametrize(
    ("path", "content", "headers"),
    [
        ("/log_prob", lambda: (b" " * MIB for _ in range(65)), {}),
        ("/log_prob", lambda: gzip.compress(b" " * 65 * MIB, 1), {"Content-Encoding": "gzip"}),
        ("/log_prob", lambda: gzip.compress(b" " * 65 * MIB, 1), {"Content-Type": CSV}),
        ("/log_prob", lambda: b"sex\n" + b"male\n" * 100_001, {"Content-Type": CSV}),
        ("/log_prob", lambda: b'{"records": [' + b"{}," * 100_000 + b"{}]}", {}),
        ("/log_prob", lambda: b'{"records": [' + b"{}," * 5_000_000 + b"{}]}", {}),
        ("/log_prob", lambda: b'{"records": [{"sex": [' + b"0," * MIB + b"0]}]}", {}),
        ("/sample", lambda: b'{"rules": [' + b"0," * MIB + b"0]}", {}),
        ("/sample", lambda: b'{"n": 100001}', {}),
    ],
    ids=["chunked", "gzip", "gzipped CSV", "CSV rows", "records", "a flood", "one record", "options", "n"],
)
def test_input_past_a_limit_is_413(server, path, content, headers):
    assert problem(server.http.post(path, content=content(), headers=headers), 413)


def test_an_answer_past_the_limit_is_413(server):
    question = {"targets": ["body_mass_g", "bill_depth_mm"], "quantiles": [n / 200 for n in range(1, 200)]}
    response = server.http.post("/conditional", json={"records": [{}] * 100_000, **question})

    assert "the answer would take" in problem(response, 413)["msg"]


def test_a_declared_length_past_the_limit_is_refused_unread(server):
    with connect(server) as connection:
        connection.sendall(b"POST /log_prob HTTP/1.1\r\nContent-Length: 100000000\r\n\r\n")
        assert reply_on(connection)[0] == 413


def test_unknown_routes_and_methods_have_the_same_shape(server):
    assert problem(server.http.get("/nowhere"), 404)
    assert problem(response := server.http.get("/log_prob"), 405)
    assert response.headers["allow"] == "POST"
