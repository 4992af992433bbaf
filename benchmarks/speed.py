"""Densor beside zuko's spline flow, on the same rows with the same training time.

python -m benchmarks.speed [--device cuda] [magic] [parkinsons] [wide]

`wide` has no peer: it times a fit of musk, and samples beside scores of 100 numeric columns.
"""

import argparse
import statistics
import time
from functools import partial

import numpy as np
import onnx
import polars as pl
import torch

import densor
from benchmarks.common import DATA, interleave, ratio, show
from benchmarks.peers import flow
from densor.density import families
from densor.engine.onnx import export
from densor.schemas.options import Schedule
from densor.training.batches import random_masks
from densor.training.trainer import Step

SETS = ("magic", "parkinsons", "wide")
TIME_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)
NITS_SECONDS = 15


def split(name: str):
    """Four fifths to train on and the rest to test, standardised by the former."""
    if name == "magic":
        rows = pl.read_csv(DATA / "tables" / "magic.csv.gz").select(pl.selectors.numeric()).to_numpy()
    else:
        rows = np.load(DATA / "real" / f"{name}.npz")["X"].astype(np.float64)
    test, train = np.split(np.random.default_rng(0).permutation(rows), [len(rows) // 5])
    return ((part - train.mean(0)) / train.std(0) for part in (train, test))


def timed_fit(rows, **options):
    start = time.perf_counter()
    model = densor.fit(rows, types={"*": "real"}, **options)
    return model, time.perf_counter() - start


def time_to_reach(target: float, train, test, seconds: float, device: str) -> float | None:
    """The shortest whole fit, calibration included, whose test likelihood is at least `target`."""
    for share in TIME_SHARES:
        model, taken = timed_fit(train, max_time=share * seconds, device=device)
        if model.log_prob(test).mean() >= target:
            return taken
    return None


def quickest(call, blocks):
    """The peer at the block size that suits it best."""
    times = interleave({block: partial(call, block=block) for block in blocks}, rounds=1, seconds=0.01)
    return partial(call, block=min(times, key=times.get))


def compare(work: str, rows: int, ours, theirs, target: str) -> list[str]:
    times = interleave({"ours": ours, "theirs": theirs}, seconds=0.2)
    micros = (f"{statistics.median(times[name]) / rows * 1e6:,.2f} us" for name in ("ours", "theirs"))
    return [work, *micros, ratio(times["theirs"], times["ours"]), target]


def matrix_rate(model, bulk) -> list[str]:
    """The products that scoring does per second, beside the rate of one large float32 product."""
    likelihood = model.likelihood
    graph = onnx.load_from_string(
        export(likelihood.density, likelihood.table.encode(model.parse(bulk[:7])).inputs)
    )
    operations = _operations_per_row(onnx.shape_inference.infer_shapes(graph, data_prop=True).graph)
    square = np.ones((2048, 2048), np.float32)
    times = interleave({"ours": lambda: model.log_prob(bulk), "peak": lambda: square @ square})
    ours, peak = operations * len(bulk) / min(times["ours"]), 2 * len(square) ** 3 / min(times["peak"])
    return [
        "matrix products: ours; the machine's",
        f"{ours / 1e9:.0f} GFLOP/s",
        f"{peak / 1e9:.0f} GFLOP/s",
        f"{ours / peak:.0%}",
        "",
    ]


def _operations_per_row(graph) -> int:
    shapes = {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    shapes |= {v.name: [d.dim_value for d in v.type.tensor_type.shape.dim] for v in graph.value_info}
    products = [node.input for node in graph.node if node.op_type in ("Gemm", "MatMul")]
    # A product whose right side has a fixed width is a constant, which the runtime folds away.
    return sum(2 * int(np.prod(shapes[left])) for left, right, *_ in products if not shapes[right][-1])


def captured_step(model, rows) -> list[str]:
    table, device = model.table, torch.device("cuda")
    arrays = [*table.encode(model.parse(rows[:512])).inputs]
    arrays += random_masks(model.likelihood.owner, 512, 0.5, np.random.default_rng(0))
    batch = [torch.tensor(array, device=device) for array in arrays]

    def run(step):
        step(batch, 1e-3)
        torch.cuda.synchronize()

    densities = (families.build("made", table.layout, model.card.architecture) for _ in range(2))
    steps = (
        Step(density, Schedule(), device, captured)
        for density, captured in zip(densities, (True, False), strict=True)
    )
    return compare("training step: captured; eager", 1, *(partial(run, step) for step in steps), "3x")


def measure(name: str, device: str) -> None:
    train, test = split(name)
    on_gpu = device == "cuda"
    timed_fit(train[:2000], max_time=0.5, device=device)  # Neither side pays for torch's first use.
    model, seconds = timed_fit(train, device=device)
    peer = flow.tuned(train[len(train) // 10 :], train[: len(train) // 10], seconds, device)
    ours, theirs = model.log_prob(test).mean(), flow.log_prob(peer, test).mean()
    reached = time_to_reach(theirs, train, test, peer.seconds, device)
    nits, _ = timed_fit(train, family="nits", max_time=NITS_SECONDS, device=device)

    bulk = np.resize(test, (1 << 19 if on_gpu else 1 << 15, test.shape[1]))
    blocks = (1 << 14, 1 << 17) if on_gpu else flow.BLOCKS
    n = len(bulk) // 4
    peer_bulk = quickest(partial(flow.log_prob, peer, bulk), blocks)
    peer_sample = quickest(partial(flow.sample, peer, n), blocks)
    rows = [
        [
            f"test log-likelihood after {seconds:.0f} s",
            f"{ours:.3f}",
            f"{theirs:.3f}",
            f"{ours - theirs:+.3f}",
            "0",
        ],
        [
            "time to the peer's likelihood",
            f"{reached:.1f} s" if reached else "not reached",
            f"{peer.seconds:.1f} s",
            f"{peer.seconds / reached:.1f}x" if reached else "",
            "2x",
        ],
        compare(
            "bulk log_prob", len(bulk), partial(model.log_prob, bulk), peer_bulk, "5x" if on_gpu else "8x"
        ),
        compare(
            "one row",
            1,
            partial(model.log_prob, bulk[:1]),
            partial(flow.log_prob, peer, bulk[:1]),
            "150 us" if on_gpu else "40x",
        ),
        compare(
            "bulk sample", n, partial(model.sample, n, frame="numpy"), peer_sample, "25x" if on_gpu else "40x"
        ),
        compare("nits bulk log_prob", len(bulk), partial(nits.log_prob, bulk), peer_bulk, "1.5x"),
        compare("nits bulk sample", n, partial(nits.sample, n, frame="numpy"), peer_sample, "10x"),
        compare(
            "bulk: likelihood alone; with p-values",
            len(bulk),
            partial(model.log_prob, bulk),
            partial(model.score, pl.from_numpy(bulk, model.table.names)),
            "at most 3x",
        ),
        captured_step(model, train) if on_gpu else matrix_rate(model, bulk),
    ]
    hardware = torch.cuda.get_device_name() if on_gpu else "CPU"
    show(f"{name}, {hardware}; times are per row", ["work", "Densor", "zuko", "ratio", "target"], rows)


def measure_wide(device: str) -> None:
    musk, start = np.load(DATA / "anomaly" / "musk.npz")["train"], time.perf_counter()
    densor.fit(musk, device=device)
    print(f"musk, {len(musk):,} rows of {musk.shape[1]} columns: {time.perf_counter() - start:.0f} s to fit")
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(8192, 12)) @ rng.normal(size=(12, 100)) + rng.normal(size=(8192, 100))
    model = densor.fit(rows, device=device, recipe={"schedule": {"steps": 100}})
    score, sample = partial(model.log_prob, rows), partial(model.sample, len(rows), frame="numpy")
    result = compare("100 numeric columns", len(rows), score, sample, "at most 4x")
    show("Times are per row", ["table", "log_prob", "sample", "ratio", "target"], [result])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    arguments = parser.parse_args()
    for name in arguments.sets:
        if name == "wide":
            measure_wide(arguments.device)
        else:
            measure(name, arguments.device)
