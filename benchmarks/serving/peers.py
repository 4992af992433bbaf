"""One record a request, against other servers, each at the best of several settings."""

import json
import site
import statistics
import subprocess
import sys
import venv
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.common import PEERS, ROOT, ratio, show
from benchmarks.serving.load import REGISTRY, bodies, densor, freeze, thawed, wrk
from tests.servers import environment, eventually, free_port, listening

RELEASES = {"litserve": "0.2.19", "bentoml": "1.4.40", "mosec": "0.9.8"}
QUIET = {"BENTOML_DO_NOT_TRACK": "true", "DO_NOT_TRACK": "1", "BENTOML_HOME": str(PEERS / "bentoml" / "home")}

# Settings to try, as (workers, batch size, wait in ms), for 64 clients and for one.
CROWD = {
    ("fastapi", "adult"): [(2, 1, 0)],
    ("litserve", "adult"): [(1, 32, 1), (2, 32, 1), (1, 64, 5)],
    ("bentoml", "adult"): [(2, 64, 0), (2, 1, 0)],
    ("mosec", "adult"): [(1, 32, 1), (2, 16, 1), (2, 32, 1), (1, 64, 2)],
    ("mosec", "zuko"): [(1, 64, 5), (2, 32, 5)],
}
ALONE = {(name, "adult"): [(1, 1, 0)] for name in RELEASES}


def python_of(name: str) -> str:
    """A peer has its own environment, which sees this one's packages behind its own."""
    if name not in RELEASES:
        return sys.executable
    python = PEERS / name / "bin" / "python"
    if not any((PEERS / name).glob(f"lib/*/site-packages/{name}-{RELEASES[name]}.dist-info")):
        venv.create(PEERS / name, symlinks=True)
        [packages] = (PEERS / name).glob("lib/*/site-packages")
        Path(packages, "base.pth").write_text(f"import site; site.addsitedir({site.getsitepackages()[0]!r})")
        subprocess.run([python, "-m", "pip", "install", "--quiet", f"{name}=={RELEASES[name]}"], check=True)
    return str(python)


@contextmanager
def peer(name: str, model: str, workers: int, batch: int, wait_ms: int):
    port = free_port()
    setting = json.dumps({"port": port, "workers": workers, "batch": batch, "wait_ms": wait_ms})
    env = environment(registry=REGISTRY) | QUIET | {"PEER_MODEL": model, "PEER_SETTING": setting}
    with listening([python_of(name), "-m", f"benchmarks.peers.http_{name}"], port, env, cwd=ROOT) as server:
        body = json.loads(bodies(1).read_text().partition("\n")[0])
        eventually(lambda: server.http.post("/log_prob", json=body).is_success, seconds=90)
        yield server


def best(stack: ExitStack, name: str, model: str, settings, clients: int):
    """The setting that answers most, and its server, left frozen."""
    trials = []
    for setting in settings:
        own = stack.enter_context(ExitStack())
        server = own.enter_context(peer(name, model, *setting))
        wrk(server, clients, 2)  # A second worker may still be starting.
        rate = wrk(server, clients, 2).answered if len(settings) > 1 else 0
        freeze(server)
        trials = sorted([*trials, (rate, setting, server, own)], key=lambda trial: -trial[0])
        for *_, loser in trials[1:]:
            loser.close()
        del trials[1:]
    return trials[0][1:3]


def compare(field, clients: int, rounds: int):
    """Each server's measurements, taken in turns. Densor's come first."""
    with ExitStack() as stack:
        servers = {"Densor": stack.enter_context(densor())}
        freeze(servers["Densor"])
        for (name, model), settings in field.items():
            (workers, batch, _), server = best(stack, name, model, settings, clients)
            servers[f"{name} serving {model} ({workers} workers, batch {batch})"] = server
        measured = {label: [] for label in servers}
        for _ in range(rounds):
            for label, server in servers.items():
                with thawed(server):
                    measured[label].append(wrk(server, clients, 2))
        return measured


def crowd(rounds: int = 5) -> None:
    rates = {label: [run.answered for run in runs] for label, runs in compare(CROWD, 64, rounds).items()}
    rows = [(label, f"{statistics.median(x):,.0f}", ratio(rates["Densor"], x)) for label, x in rates.items()]
    show("64 clients, one record a request", ["server", "requests a second", "Densor's lead"], rows)


def alone(rounds: int = 5) -> None:
    times = {label: [run.median_ms for run in runs] for label, runs in compare(ALONE, 1, rounds).items()}
    rows = [(label, f"{statistics.median(x):.3f}", ratio(x, times["Densor"])) for label, x in times.items()]
    show("One client, one record a request", ["server", "median ms", "Densor's lead"], rows)
