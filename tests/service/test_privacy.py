"""Nothing reports to anyone."""

import re
import shutil
import subprocess
import sys

import psutil
import pytest

from tests.servers import SERVE, eventually, redis_server, running

LOADING_THE_RUNTIME = """
import os, sys
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
seen = []
def watch(event, details):
    if event == "import" and details[0] == "onnxruntime":
        seen.append(dict(os.environ))
sys.addaudithook(watch)
import densor.engine.onnx
assert "ORT_DISABLE_TELEMETRY" not in os.environ, "importing changed a setting"
densor.engine.onnx._runtime()
assert seen[0]["ORT_DISABLE_TELEMETRY"] == "1"
"""


def test_onnx_runtime_is_told_before_it_loads():
    assert subprocess.run([sys.executable, "-c", LOADING_THE_RUNTIME]).returncode == 0


@pytest.mark.skipif(
    not (shutil.which("strace") and shutil.which("redis-server")), reason="needs strace and Redis"
)
def test_a_server_connects_to_nothing_but_its_redis(stocked, records, tmp_path):
    """strace sees what native libraries do too, from the start to the exit."""
    trace, home = tmp_path / "trace", tmp_path / "home"
    home.mkdir()
    tracing = (
        "strace",
        "--follow-forks",
        "--seccomp-bpf",
        "--trace=connect,sendto,sendmsg",
        "-s0",
        "-o",
        trace,
    )
    command = ("env", "-u", "ORT_DISABLE_TELEMETRY", f"HOME={home}", *tracing, *SERVE)
    with (
        redis_server() as redis,
        running(stocked, command=command, redis_url=f"redis://127.0.0.1:{redis.port}") as server,
    ):
        for path, body in {"/log_prob": {"records": records}, "/sample": {"n": 500}}.items():
            server.http.post(path, json=body, headers={"Accept": "text/csv"}).raise_for_status()
        for path in ("/", "/docs", "/openapi.json", "/metrics"):
            server.http.get(path).raise_for_status()
        psutil.Process(server.logs()[0]["pid"]).terminate()
        eventually(lambda: server.process.poll() is not None)

    assert set(re.findall(r'_port=htons\((\d+)\).*?"([^"]+)"', trace.read_text())) == {
        (str(redis.port), "127.0.0.1")
    }
    assert list(home.iterdir()) == []  # Telemetry would leave a device ID here.
