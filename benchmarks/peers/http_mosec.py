"""Mosec: a Rust front with Python workers."""

import os

import msgspec
from mosec import Server, Worker

from benchmarks.peers.http_model import SETTING, load


class Scorer(Worker):
    def __init__(self):
        super().__init__()
        self.answer = load()

    def deserialize(self, data):
        return msgspec.json.decode(data)

    def forward(self, data):
        return self.answer(data) if SETTING.batch > 1 else self.answer([data])[0]

    def serialize(self, data):
        return msgspec.json.encode(data)


if __name__ == "__main__":
    os.environ.update(MOSEC_ADDRESS="127.0.0.1", MOSEC_PORT=str(SETTING.port), MOSEC_LOG_LEVEL="error")
    server = Server()
    server.append_worker(
        Scorer, SETTING.workers, SETTING.batch, max_wait_time=SETTING.wait_ms, route="/log_prob"
    )
    server.run()
