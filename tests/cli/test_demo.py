"""`densor demo`, as a newcomer meets it."""

import json
import shlex
import sys

from densor.registry.store import Registry
from tests.servers import environment, eventually, free_port, listening


def test_the_demo_trains_on_the_device_that_is_set(refused, monkeypatch):
    monkeypatch.setenv("DENSOR_DEVICE", "cuda")
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert "no CUDA device" in refused("demo", "--no-serve")


def test_the_demo_trains_what_is_absent_and_prints_a_request_that_works(densor, registry):
    densor("demo", "--no-serve")
    versions = {listing.name: listing.versions for listing in Registry().list()}
    assert versions == {f"penguins{suffix}": [1] for suffix in ("", "-nade", "-nits", "-rnade")}
    assert registry.resolve("penguins-nits").card().family == "nits"

    port = free_port()
    command = [sys.executable, "-m", "densor", "demo", "--port", port]
    with listening(command, port, environment(), cwd=registry.root.parent) as server:
        eventually(lambda: "playground" in server.log_path.read_text())
        printed = server.log_path.read_text()
        _, url, *_, body = shlex.split(next(line for line in printed.splitlines() if "curl" in line))
        [result] = server.http.post(url, json=json.loads(body)).json()["results"]
        assert "Training" not in printed
        assert result["reasons"][0]["column"] == "body_mass_g"
        assert len(server.http.post("/sample", json={"n": 3}).json()["records"]) == 3
        assert server.http.get("/").headers["content-type"].startswith("text/html")
