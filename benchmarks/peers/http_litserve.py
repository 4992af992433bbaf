"""LitServe, with its ZeroMQ queue."""

import litserve

from benchmarks.peers.http_model import SETTING, load


class Scorer(litserve.LitAPI):
    def setup(self, device):
        self.answer = load()

    def predict(self, data):
        return self.answer(data) if SETTING.batch > 1 else self.answer([data])[0]


if __name__ == "__main__":
    api = Scorer(max_batch_size=SETTING.batch, batch_timeout=SETTING.wait_ms / 1000, api_path="/log_prob")
    server = litserve.LitServer(api, accelerator="cpu", workers_per_device=SETTING.workers, fast_queue=True)
    server.run("127.0.0.1", SETTING.port, log_level="warning", generate_client_file=False)
