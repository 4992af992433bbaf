"""The command as a whole."""

import socket
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("code", "heavy"),
    [
        ("from densor.cli.main import main; main()", ["torch", "polars", "numpy", "pydantic", "rich"]),
        ("import densor; densor.Client().close()", ["torch", "onnxruntime", "pandas", "sklearn"]),
    ],
    ids=["help", "client"],
)
def test_light_entry_points_load_nothing_heavy(code, heavy):
    command = [sys.executable, "-X", "importtime", "-c", code, "--help"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "densor" in loaded
    assert loaded.isdisjoint(heavy)


def test_python_m_densor_is_the_same_program():
    done = subprocess.run([sys.executable, "-m", "densor", "--help"], capture_output=True, text=True)
    assert done.stdout.startswith("Usage: densor")
    for command in ("demo", "train", "serve", "score", "sample", "evaluate", "models"):
        assert f"\n  {command} " in done.stdout


def test_serve_names_a_bad_setting(refused, monkeypatch):
    assert "workers: Input should be greater than 0" in refused("serve", "--workers", 0)
    monkeypatch.setenv("DENSOR_CACHE_MB", "plenty")
    assert "cache_mb: Input should be a valid integer" in refused("serve")


def test_serve_names_a_registry_that_it_cannot_use(refused):
    assert "gs://models" in refused("serve", "--registry", "gs://models", "--workers", 2)


def test_serve_names_a_port_in_use(refused):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert str(port) in refused("serve", "--port", port)


def test_the_registry_is_also_a_variable(densor, monkeypatch):
    monkeypatch.setenv("DENSOR_REGISTRY", "elsewhere")
    assert "No models in elsewhere" in densor("models", "list").out
