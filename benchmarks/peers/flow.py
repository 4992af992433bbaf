"""The peer for densities: zuko's neural spline flow, trained as well as we know how."""

import copy
import math
import time

import numpy as np
import torch
import zuko

RATES = (1e-3, 3e-3)
BATCH_SIZE = 256
CHECKS = 20
BLOCKS = (512, 2048, 8192)


def build(columns: int):
    return zuko.flows.NSF(columns, transforms=5, hidden_features=[256, 256])


def train(rows, valid, seconds: float, rate: float, device="cpu", clock=time.perf_counter):
    """AdamW under a cosine schedule that ends at `seconds`.

    It keeps the weights best on `valid`, and `flow.seconds` says when it had them.
    """
    torch.manual_seed(0)
    flow = build(rows.shape[1]).to(device)
    rows = torch.tensor(rows, dtype=torch.float32, device=device)
    optimizer = torch.optim.AdamW(flow.parameters(), rate, fused=True)
    start, checks, best = clock(), 0, (-math.inf, None)
    while checks < CHECKS:
        fraction = min((clock() - start) / seconds, 1)
        optimizer.param_groups[0]["lr"] = rate * min(fraction / 0.03, (1 + math.cos(math.pi * fraction)) / 2)
        optimizer.zero_grad()
        (-flow().log_prob(rows[torch.randint(len(rows), (BATCH_SIZE,))]).mean()).backward()
        torch.nn.utils.clip_grad_norm_(flow.parameters(), 1.0)
        optimizer.step()
        if fraction * CHECKS >= checks + 1:
            checks = int(fraction * CHECKS)
            if (score := log_prob(flow, valid).mean()) > best[0]:
                best = score, copy.deepcopy(flow.state_dict())
                flow.seconds = clock() - start
    flow.load_state_dict(best[1])
    return flow.eval()


def tuned(rows, valid, seconds: float, device="cpu"):
    """The best of several learning rates, each of which gets the whole time."""
    flows = [train(rows, valid, seconds, rate, device) for rate in RATES]
    return max(flows, key=lambda flow: log_prob(flow, valid).mean())


@torch.inference_mode()
def log_prob(flow, rows, block: int = 2048):
    device = next(flow.parameters()).device
    parts = torch.as_tensor(rows, dtype=torch.float32).to(device).split(block)
    return torch.cat([flow().log_prob(part) for part in parts]).cpu().numpy()


@torch.inference_mode()
def sample(flow, n: int, block: int = 2048):
    return np.concatenate([flow().sample((min(block, n - first),)).cpu() for first in range(0, n, block)])
