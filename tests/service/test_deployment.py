"""The files that install and deploy the service, as far as they run without Docker or a GPU."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from benchmarks.drill import nginx_file
from densor.schemas.settings import Settings
from densor.service import server as starting
from tests.servers import SERVE, environment, free_port, listening, running

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def container(stocked):
    """With Compose's options, but on loopback."""
    [command] = re.findall(r"command: \[serve, (.*)\]", (ROOT / "docker-compose.yml").read_text())
    with running(stocked, command=(*SERVE, *command.replace("0.0.0.0", "127.0.0.1").split(", "))) as server:
        yield server


@pytest.mark.skipif(not shutil.which("nginx"), reason="needs nginx")
def test_the_host_guard_holds_behind_nginx(container):
    with tempfile.TemporaryDirectory() as folder:
        site = nginx_file(Path(folder), port := free_port(), [container.port])
        with listening(["nginx", "-e", "stderr", "-c", site], port) as proxy:
            assert proxy.http.post("/sample", json={}).status_code == 200
            assert proxy.http.post("/sample", json={}, headers={"Host": "example.org"}).status_code == 401


def test_the_health_check_takes_no_proxy_and_fails_without_a_server(container):
    _, *arguments = json.loads(re.search(r"CMD (\[\"python.*)", (ROOT / "Dockerfile").read_text())[1])
    proxy = {"http_proxy": f"http://127.0.0.1:{free_port()}", "no_proxy": "", "NO_PROXY": ""}

    def check(port):
        return subprocess.run(
            [sys.executable, *arguments], env=environment(port=port) | proxy, capture_output=True
        )

    assert check(container.port).returncode == 0
    assert check(free_port()).returncode == 1


@pytest.mark.parametrize(("has_gpu", "workers"), [(True, 1), (False, 4)])
def test_a_gpu_gets_one_worker(monkeypatch, has_gpu, workers):
    monkeypatch.setattr("torch.cuda.is_available", lambda: has_gpu)
    monkeypatch.setattr(starting, "cpu_count", lambda: 4)

    assert starting.worker_count(Settings()) == workers
    assert starting.worker_count(Settings(device="cpu")) == 4


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize(("has_gpu", "installs"), [(False, ["torch", "."]), (True, ["."])])
def test_make_tries_the_cpu_build_first_and_goes_on_without_it(tmp_path, has_gpu, installs):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    programs = tmp_path / ".venv" / "bin"
    programs.mkdir(parents=True)
    stand_ins = {
        "python": 'echo "$*" >> calls; case "$*" in *torch) exit 1;; esac',
        "nvidia-smi": f"exit {int(not has_gpu)}",
        "uname": "echo Linux",
    }
    for name, script in stand_ins.items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)
    make = [shutil.which("make"), "install"]
    subprocess.run(
        make, cwd=tmp_path, env={"PATH": f"{programs}:/usr/bin:/bin"}, check=True, capture_output=True
    )

    assert [shlex.split(call)[-1] for call in (tmp_path / "calls").read_text().splitlines()] == installs
