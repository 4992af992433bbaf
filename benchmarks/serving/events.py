"""Live scoring of events, with the model that `python -m benchmarks.events fraud` trains."""

import json
import subprocess
import tempfile
from pathlib import Path

from benchmarks.common import show
from benchmarks.events import REGISTRY, payments
from benchmarks.serving.load import densor, wrk
from tests.servers import SERVE, durable_redis, environment, free_port

MODEL, SECONDS = "cards-labelled", 10


def remember() -> None:
    """Each request scores and remembers a payment of the test week, after seven weeks of history."""
    _, history, test, _ = payments()
    records = json.loads(test.drop("is_fraud", "scenario").write_json())
    bodies = [
        {"model": MODEL, "remember": True, "records": [r | {"transaction_id": f"999999-{n}"}]}
        for n, r in enumerate(records)
    ]
    with tempfile.TemporaryDirectory() as scratch, durable_redis(scratch, port := free_port()):
        folder, rows = Path(scratch), []
        (folder / "bodies").write_text("\n".join(map(json.dumps, bodies)))
        history.drop("scenario").write_parquet(folder / "history.parquet")
        for store, url in ("SQLite", None), ("Redis", f"redis://127.0.0.1:{port}"):
            settings = {"history_dir": folder, "history_url": url}
            command = [*SERVE[:-1], "remember", MODEL, folder / "history.parquet", "--registry", REGISTRY]
            subprocess.run(command, check=True, env=environment(**settings))
            with densor(REGISTRY, default_model=MODEL, max_models=1, **settings) as server:
                for clients in 64, 1:
                    found = wrk(server, clients, SECONDS, own=folder / "bodies")
                    rows.append(
                        [
                            store,
                            clients,
                            f"{found.answered:,.0f}",
                            f"{found.median_ms:.1f}",
                            f"{found.p99_ms:.1f}",
                        ]
                    )
    show("Scoring and remembering", ["store", "clients", "requests a second", "median ms", "p99 ms"], rows)
