"""python -m benchmarks.exporters

torch's two ONNX exporters on the default model of the adult table. The newer one needs onnxscript.
"""

import statistics
import time
import warnings
from functools import partial

import numpy as np
import torch

from benchmarks.common import interleave, show
from benchmarks.serving.load import REGISTRY, train
from densor.engine.onnx import OnnxProgram, export
from densor.engine.runner import Runner
from densor.queries.programs import Programs
from densor.registry.store import Registry

BULK_ROWS = 1024


def export_newer(module, examples) -> bytes:
    rows = torch.export.Dim.DYNAMIC
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        exported = torch.onnx.export(
            module,
            tuple(map(torch.tensor, examples)),
            input_names=[f"input_{index}" for index in range(len(examples))],
            dynamic_shapes=[{x.ndim - 1: rows} if x.shape[-1] > 1 else None for x in examples],
            opset_version=18,
            dynamo=True,
            verbose=False,
        )
    return exported.model_proto.SerializeToString()


class Unbuilt(Runner):
    def compile(self, module, examples, block=256, is_long=False):
        return module.eval(), examples, block, not is_long


def timed(call):
    """CPU seconds, and the result."""
    start = time.process_time()
    result = call()
    return time.process_time() - start, result


def compare(name: str, module, examples, block: int, planned: bool):
    programs, setup = {}, {}
    for label, exporter in {"tracing": export, "torch.export": export_newer}.items():
        exporting, graph = timed(partial(exporter, module, examples))
        opening, programs[label] = timed(partial(OnnxProgram, graph, examples, block, planned))
        setup[label] = f"{exporting:.1f}", f"{opening:.2f}"
    micros = {label: [] for label in programs}
    for rows in (1, BULK_ROWS):
        inputs = [np.repeat(x[..., :1], rows, -1) if x.shape[-1] > 1 else x for x in examples]
        calls = {label: partial(program, *inputs) for label, program in programs.items()}
        for label, seconds in interleave(calls, rounds=9).items():
            micros[label].append(f"{statistics.median(seconds) / rows * 1e6:.1f}")
    return [(name, label, *setup[label], *micros[label]) for label in programs]


def main() -> None:
    train()
    unbuilt = Programs(Registry(REGISTRY).load("adult", "cpu").likelihood.density, Unbuilt())
    importing, _ = timed(lambda: __import__("torch.onnx._internal.exporter._core"))
    rows = [row for name in ("terms", "sampler") for row in compare(name, *getattr(unbuilt, name))]
    header = ["module", "exporter", "export, CPU s", "open, CPU s", "one row, us", "in bulk, us a row"]
    show(f"Exporters; the newer one's imports take {importing:.1f} s more", header, rows)


if __name__ == "__main__":
    main()
