"""python -m benchmarks.drill [SECONDS] [--object-store]

Two replicas behind nginx with Redis, under load, while versions change and parts fail. Every answer is held
to the library's for the version that it names. It needs nginx and redis-server. With --object-store the
registry is in MinIO, which is frozen, killed and restarted too.
"""

import argparse
import itertools
import math
import os
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import httpx

import densor
from benchmarks.common import ROOT, show
from densor.examples import PENGUINS
from densor.queries.sample import Part
from densor.registry.store import Registry
from densor.schemas.conditions import Conditions, Question
from tests.servers import eventually, free_port, listening, redis_server, running
from tests.stores import aws_variables, minio, new_bucket

CLIENTS, PAUSE_SECONDS, SECONDS_BETWEEN_FAULTS = 8, 0.04, 5
TARGETS = ["body_mass_g"]
"""One, since several are sampled at 10 ms a record, and the drill would be a test of the cores."""

NGINX = """
daemon off; pid {folder}/nginx.pid; error_log stderr; events {{}}
http {{
    client_body_temp_path {folder}/body; proxy_temp_path {folder}/proxy; fastcgi_temp_path {folder}/fastcgi;
    uwsgi_temp_path {folder}/uwsgi; scgi_temp_path {folder}/scgi;
    upstream densor {{ least_conn; {servers} keepalive 64; }}
    {site}
}}
"""


class Truth:
    """Makes requests, and knows what the library answers to them."""

    def __init__(self, registry: Registry) -> None:
        self.models = {version: registry.load(f"penguins@{version}") for version in (1, 2, 3)}
        self.records = self.models[1].sample(2000, seed=0).to_dicts()
        self.results = {}
        for version, model in self.models.items():
            model.warm()  # The replicas then find its graphs compiled, and switch quickly.
            scores = model.score(self.records).select("log_prob", "p_value", "risk").to_dicts()
            conditionals = model.condition_cells(model.parse(self.records), Question(targets=TARGETS))
            self.results[version] = {"/log_prob": scores, "/conditional": conditionals}

    def ask(self, rng: random.Random):
        """A path, a body, and the right results by version. Half the requests repeat, to use the caches."""
        rng = random.Random(rng.randrange(200)) if rng.random() < 0.5 else rng
        path = rng.choice(["/log_prob", "/log_prob", "/conditional", "/sample"])
        if path == "/sample":
            n, seed = rng.choice([1, 20]), rng.randrange(500)
            return path, {"n": n, "seed": seed}, lambda version: {"records": self.sample(version, n, seed)}
        rows = rng.sample(range(len(self.records)), rng.choices([1, 8, 300], [90, 9, 1])[0])
        body = {"records": [self.records[row] for row in rows]}
        body |= {"targets": TARGETS} if path == "/conditional" else {}
        return path, body, lambda version: {"results": [self.results[version][path][row] for row in rows]}

    def sample(self, version: int, n: int, seed: int):
        return _drawn(self.models[version], n, seed)


@cache
def _drawn(model, n: int, seed: int):
    [draws] = model.draw(Conditions(), [Part(n, seed)])
    return model.table.to_records(draws.cells, draws.origin)


def agrees(answer, truth) -> bool:
    """Equal in all that `truth` holds, up to float32 rounding."""
    if isinstance(truth, dict):
        return all(key in answer and agrees(answer[key], value) for key, value in truth.items())
    if isinstance(truth, list):
        return len(answer) == len(truth) and all(map(agrees, answer, truth))
    return (
        math.isclose(answer, truth, rel_tol=1e-4, abs_tol=1e-4)
        if isinstance(truth, float)
        else answer == truth
    )


def client(url: str, truth: Truth, seed: int, done: threading.Event) -> Counter:
    rng, seen = random.Random(seed), Counter()
    with httpx.Client(base_url=url, timeout=70, trust_env=False) as http:
        while not done.wait(PAUSE_SECONDS):
            path, body, expected = truth.ask(rng)
            seen["requests"] += 1
            try:
                response = http.post(path, json=body).raise_for_status()
            except httpx.HTTPError as error:
                seen["failed"] += 1
                print(error, file=sys.stderr)
                continue
            answer = response.json()
            seen["wrong"] += not agrees(answer, expected(answer["version"]))
            seen.update([f"from version {answer['version']}", f"cache {response.headers['x-cache']}"])
    return seen


class Site:
    """The processes, each on a port that it keeps when it is restarted."""

    def __init__(self, stack: ExitStack, folder: Path, has_store: bool) -> None:
        self.ports = {name: free_port() for name in ("store", "redis", "first", "second", "nginx")}
        self.stacks = {name: stack.enter_context(ExitStack()) for name in self.ports}
        self.folder, self.servers, self.address = folder, {}, str(folder / "models")
        if has_store:
            os.environ.update(aws_variables(self.ports["store"]))
            self.start("store")
            self.address = f"{new_bucket(self.servers['store'])}/models"
        self.registry = Registry(self.address)

    def start(self, name: str) -> None:
        port = self.ports[name]
        if name == "redis":
            process = redis_server(port)
        elif name == "store":
            process = minio(self.folder, port)
        elif name == "nginx":
            site = nginx_file(self.folder, port, [self.ports["first"], self.ports["second"]])
            process = listening(["nginx", "-e", "stderr", "-c", site], port)
        else:
            redis_url = f"redis://127.0.0.1:{self.ports['redis']}"
            process = running(self.address, port, redis_url=redis_url, poll_seconds=None)
        self.servers[name] = self.stacks[name].enter_context(process)
        if name == "store":
            eventually(lambda: self.servers[name].http.get("/minio/health/cluster").is_success)

    def signal(self, name: str, number: signal.Signals) -> None:
        self.servers[name].process.send_signal(number)

    def restart(self, name: str) -> None:
        self.stacks[name].close()
        self.start(name)

    def faults(self):
        faults = {
            "promote 2": lambda: self.registry.promote("penguins@2"),
            "freeze Redis": lambda: self.signal("redis", signal.SIGSTOP),
            "promote 3": lambda: self.registry.promote("penguins@3"),
            "thaw Redis": lambda: self.signal("redis", signal.SIGCONT),
            "stop a replica": lambda: self.signal("first", signal.SIGTERM),
            "roll back to 2": lambda: self.registry.rollback("penguins"),
            "restart the stopped replica": lambda: self.restart("first"),
            "kill Redis": lambda: self.signal("redis", signal.SIGKILL),
            "roll back to 1": lambda: self.registry.rollback("penguins"),
            "restart Redis": lambda: self.restart("redis"),
            "kill a replica": lambda: self.signal("second", signal.SIGKILL),
            "restart the killed replica": lambda: self.restart("second"),
        }
        if "store" not in self.servers:
            return faults
        return faults | {
            "freeze the store": lambda: self.signal("store", signal.SIGSTOP),
            "restart a replica while the store is frozen": lambda: self.restart("first"),
            "thaw the store": lambda: self.signal("store", signal.SIGCONT),
            "kill the store": lambda: self.signal("store", signal.SIGKILL),
            "leave the store down": lambda: None,
            "restart the store": lambda: self.restart("store"),
        }


def nginx_file(folder: Path, port: int, replicas: list[int]) -> Path:
    """The site of the Compose stack, on loopback."""
    site = (ROOT / "deploy" / "site.conf").read_text().replace("listen 8000", f"listen 127.0.0.1:{port}")
    servers = "".join(f"server 127.0.0.1:{replica} max_fails=0;" for replica in replicas)
    (folder / "nginx.conf").write_text(NGINX.format(folder=folder, servers=servers, site=site))
    return folder / "nginx.conf"


def main(seconds: float, object_store: bool) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)  # Under root, nginx's workers run as another user.
        site = Site(stack, folder, object_store)
        for seed in range(3):
            model = densor.fit(PENGUINS, valid=PENGUINS, seed=seed, recipe={"schedule": {"steps": 60}})
            site.registry.register("penguins", model)
        truth = Truth(site.registry)
        for name in ("redis", "first", "second", "nginx"):
            site.start(name)
        pool, done = stack.enter_context(ThreadPoolExecutor(CLIENTS)), threading.Event()
        stack.callback(done.set)
        clients = [pool.submit(client, site.servers["nginx"].url, truth, n, done) for n in range(CLIENTS)]
        seen, end = Counter(), time.monotonic() + seconds
        for name, fault in itertools.cycle(site.faults().items()):
            time.sleep(SECONDS_BETWEEN_FAULTS)
            if time.monotonic() > end:
                break
            fault()
            seen[name] += 1
        done.set()
        seen = sum((result.result() for result in clients), seen)
    show(f"A drill of {seconds:.0f} s", ["event", "count"], ({"failed": 0, "wrong": 0} | seen).items())
    sys.exit(seen["failed"] + seen["wrong"] > 0 or not all(seen[f"from version {v}"] for v in truth.models))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("seconds", type=float, nargs="?", default=300)
    parser.add_argument("--object-store", action="store_true")
    main(**vars(parser.parse_args()))
