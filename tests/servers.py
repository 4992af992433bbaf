"""Real servers on loopback, for tests and benchmarks."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

SERVE = (sys.executable, "-m", "densor", "serve")
PATIENCE_SECONDS = 180


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, seconds=PATIENCE_SECONDS):
    """The first true value of `condition()`, for what another process does in its own time."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"not true after {seconds} s")
        time.sleep(0.02)
    return value


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@dataclass
class Server:
    process: subprocess.Popen
    port: int
    log_path: Path
    http: httpx.Client

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def logs(self):
        return [json.loads(line) for line in self.log_path.read_text().splitlines() if line.startswith("{")]

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def family(self):
        """The process and all that it started."""
        if self.process.poll() is not None:
            return []
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def memory_mb(self):
        """The resident size of the largest process."""
        return max(member.memory_info().rss for member in self.family()) / 1e6


@contextmanager
def listening(command, port, env=None, cwd=None, headers=None):
    """Runs a command until the block ends. The block begins once the command listens on the port."""
    with (
        tempfile.NamedTemporaryFile(suffix=".log") as log,
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=PATIENCE_SECONDS, trust_env=False
        ) as http,
    ):
        process = subprocess.Popen(list(map(str, command)), env=env, cwd=cwd, stdout=log, stderr=log)
        server = Server(process, port, Path(log.name), http)
        try:
            eventually(lambda: is_listening(port) or process.poll() is not None)
            if process.poll() is not None:
                raise RuntimeError(f"{command[0]} did not start:\n{Path(log.name).read_text()}")
            yield server
        finally:
            _end(server)


def _end(server):
    process, family = server.process, server.family()
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.resume()
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(20)
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()


def environment(**settings):
    """This process's variables, with only the given server settings. None leaves one at its default."""
    inherited = {
        k: v for k, v in os.environ.items() if not k.startswith("DENSOR_") or k == "DENSOR_CACHE_DIR"
    }
    return inherited | {f"DENSOR_{k.upper()}": str(v) for k, v in settings.items() if v is not None}


def running(registry, port=None, command=SERVE, **settings):
    """`densor serve` with its models loaded. `server.http` sends the first of `api_keys`, if any."""
    port = port or free_port()
    settings = {"workers": 1, "poll_seconds": 0.05} | settings
    key = settings.get("api_keys", "").partition(",")[0]
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    return listening(command, port, environment(registry=registry, port=port, **settings), headers=headers)


def redis_server(port=None):
    """An empty Redis that keeps nothing on disk."""
    port = port or free_port()
    options = ["--bind", "127.0.0.1", "--port", port, "--save", "", "--maxmemory", "256mb"]
    return listening(["redis-server", *options, "--maxmemory-policy", "allkeys-lru"], port)


def durable_redis(folder, port):
    """A Redis for history, set up as compose does."""
    options = ["--bind", "127.0.0.1", "--port", port, "--dir", folder, "--appendonly", "yes"]
    return listening(["redis-server", *options, "--appendfsync", "always"], port)
