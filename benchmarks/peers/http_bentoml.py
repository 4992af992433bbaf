"""BentoML, with adaptive batching."""

import os
import sys

import bentoml

from benchmarks.peers.http_model import SETTING, load


@bentoml.service(workers=SETTING.workers, metrics={"enabled": False}, logging={"access": {"enabled": False}})
class Scorer:
    def __init__(self):
        self.answer = load()

    @bentoml.api(route="/log_prob", batchable=SETTING.batch > 1, max_batch_size=max(SETTING.batch, 2))
    def log_prob(self, records: list[dict]) -> list[dict]:
        return self.answer([{"records": records}])[0]["results"]


if __name__ == "__main__":
    command = ["-m", "bentoml", "serve", "benchmarks.peers.http_bentoml:Scorer", "--do-not-track"]
    os.execv(sys.executable, [sys.executable, *command, "--host", "127.0.0.1", "--port", str(SETTING.port)])
