"""What every peer server runs: Densor's own quickest route from records to results, or zuko's flow.

PEER_MODEL names the model, and PEER_SETTING holds the server's port, workers, batch size and wait.
"""

import json
import os
from types import SimpleNamespace

SETTING = SimpleNamespace(**json.loads(os.environ["PEER_SETTING"]))


def load():
    """A function from a batch of request bodies to their answers."""
    score = _zuko() if os.environ["PEER_MODEL"] == "zuko" else _densor(os.environ["PEER_MODEL"])

    def answer(bodies):
        results = iter(score([record for body in bodies for record in body["records"]]))
        return [{"results": [next(results) for _ in body["records"]]} for body in bodies]

    return answer


def _densor(name):
    from densor.registry.store import Registry

    model = Registry(os.environ["DENSOR_REGISTRY"]).load(name)
    model.warm()

    def score(records):
        scores = model.score_cells(model.table.parse(records))
        rows = zip(scores.log_prob.tolist(), scores.p_value.tolist(), scores.risk.tolist(), strict=True)
        return [{"log_prob": x, "p_value": p, "risk": risk, "anomaly": p <= 0.01} for x, p, risk in rows]

    return score


def _zuko():
    """A spline flow with a feature for each column. Its speed does not depend on its weights."""
    import torch

    from benchmarks.peers.flow import build
    from densor.registry.store import Registry

    table = Registry(os.environ["DENSOR_REGISTRY"]).resolve("adult").table()
    torch.set_num_threads(1)
    flow = build(len(table.names))()

    @torch.inference_mode()
    def score(records):
        features = torch.from_numpy(table.parse(records).T).nan_to_num().asinh().float() / 4
        return [{"log_prob": x} for x in flow.log_prob(features).tolist()]

    return score
