"""The client against a running server gives what the local model gives."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import densor
from tests.servers import running

KEY = "test-key"
MOST_RECORDS = 10_000


@pytest.fixture(scope="module")
def registry(tmp_path_factory, penguins_model):
    folder = tmp_path_factory.mktemp("models")
    densor.save(penguins_model, "pingüino", folder)
    return folder


@pytest.fixture(scope="module")
def local(registry):
    return densor.load("pingüino", registry)


@pytest.fixture(scope="module")
def url(registry):
    with running(registry, api_keys=KEY, max_records=MOST_RECORDS) as server:
        yield server.url


@pytest.fixture(scope="module")
def client(url):
    with densor.Client(url, api_key=KEY) as client:
        yield client


@pytest.fixture
def remote(client):
    return client.model("pingüino")


def test_a_frame_past_the_servers_limit_is_split(remote, local, penguins):
    frame = penguins.sample(2 * MOST_RECORDS + 1, with_replacement=True, seed=0)
    assert_frame_equal(remote.score(frame, alpha=0.2), local.score(frame, alpha=0.2), abs_tol=1e-3)


def test_pandas_comes_back_with_its_index(remote, local, penguins):
    frame = penguins.to_pandas().iloc[[9, 3, 200]]
    log_prob = remote.log_prob(frame)
    assert log_prob.index.tolist() == [9, 3, 200]
    np.testing.assert_allclose(log_prob, local.log_prob(frame), atol=1e-3)


def test_records_may_omit_keys(remote, local):
    records = [{"species": "Gentoo", "body_mass_g": np.int64(2900)}, {"sex": None}]
    scores = remote.score(records, explain=True)
    assert_frame_equal(scores, local.score(records, explain=True), abs_tol=1e-3)
    assert scores["missing"].list.len().to_list() == [6, 7]


def test_conditional(remote, local, penguins):
    question = {"targets": ["sex", "bill_depth_mm"], "event": {"body_mass_g": {"min": 4000}}}
    expected = local.conditional(penguins.head(20), **question)
    assert_frame_equal(remote.conditional(penguins.head(20), **question), expected, abs_tol=1e-3)


def test_a_sample_of_any_size_has_the_librarys_records(remote, local):
    wish = {"n": 2 * MOST_RECORDS, "seed": 7, "given": {"species": "Gentoo"}}
    assert_frame_equal(remote.sample(**wish), local.sample(**wish))


def test_the_default_model_and_the_listing(client, penguins):
    assert [(model.name, model.aliases) for model in client.models()] == [("pingüino", {"live": 1})]
    assert client.model().score(penguins.clear()).height == 0
    assert client.model().sample(3, frame="pandas").shape == (3, 8)


def test_errors_are_those_of_a_local_model(client, remote, penguins):
    frame = penguins.cast(pl.String).sample(MOST_RECORDS + 500, with_replacement=True, seed=0)
    frame[MOST_RECORDS, "body_mass_g"] = "heavy"
    with pytest.raises(densor.InputError, match="record 10001, column 'body_mass_g': expected a number"):
        remote.score(frame)
    with pytest.raises(densor.NotFoundError, match="walrus"):
        client.model("walrus").sample(1)


def test_a_wrong_key_is_refused(url):
    with densor.Client(url, api_key="wrong") as client, pytest.raises(densor.ServerError) as refusal:
        client.models()
    assert refusal.value.status == 401


class BusyProxy(BaseHTTPRequestHandler):
    """Answers with the statuses and `Retry-After` values in its server's script."""

    def do_GET(self):
        status, retry_after = self.server.script.pop(0)
        self.send_response(status)
        self.send_header("Retry-After", retry_after)
        self.end_headers()
        self.wfile.write(b'{"models": [], "default": null}')

    def log_message(self, *_):
        pass


def test_a_busy_server_is_waited_for_within_the_timeout():
    with HTTPServer(("127.0.0.1", 0), BusyProxy) as proxy:
        proxy.script = [(429, "0"), (503, "0"), (200, ""), (429, "60")]
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        with densor.Client(f"http://127.0.0.1:{proxy.server_port}", timeout=30) as client:
            assert client.models() == []
            with pytest.raises(densor.ServerError, match="429: Too Many Requests"):
                client.models()
        proxy.shutdown()
    assert proxy.script == []
