"""The CPU backend: a module traced once and run by ONNX Runtime."""

import io
import os
import threading
import warnings
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from functools import cache
from typing import Any

import torch
from torch import nn

from densor.engine.program import Array, Program
from densor.engine.threads import pool, thread_count
from densor.schemas.cancellation import checkpoint

_exporting = threading.Lock()


@cache
def _runtime() -> Any:
    """ONNX Runtime reports to Microsoft unless this variable is set before it loads (see its Privacy.md)."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # For a program that had loaded it already.
    return onnxruntime


def export(module: nn.Module, examples: Sequence[Array]) -> bytes:
    """The module as an ONNX graph.

    This is torch's tracing exporter, which is deprecated. The supported one gives graphs that run no faster,
    and takes 20 to 35 times as long: over a minute for one sampler (benchmarks/exporters.py).
    """
    names = [str(index) for index in range(len(examples))]
    rows = {
        f"input_{n}": {x.ndim - 1: "rows"} for n, x in zip(names, examples, strict=True) if x.shape[-1] > 1
    }
    graph = io.BytesIO()
    with _exporting, warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            module,
            tuple(torch.tensor(example) for example in examples),
            graph,  # type: ignore[arg-type]
            input_names=[f"input_{name}" for name in names],
            dynamic_axes=rows,
            opset_version=18,
            dynamo=False,
        )
    return graph.getvalue()


class OnnxProgram(Program):
    """Each block runs on one thread, so that it stays in that core's cache and always rounds the same way."""

    def __init__(self, graph: bytes, examples: Sequence[Array], block: int, planned: bool) -> None:
        super().__init__(examples, block)
        options = _runtime().SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        # A memory plan saves a quarter of a one-row call, but one is kept for every batch size ever seen.
        options.enable_mem_pattern = planned
        self._session = _runtime().InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        # The exporter drops inputs that the module does not use.
        self._inputs = {
            node.name: int(node.name.removeprefix("input_")) for node in self._session.get_inputs()
        }
        self._outputs = [node.name for node in self._session.get_outputs()]

    def _run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        feed = {name: inputs[index] for name, index in self._inputs.items()}
        outputs: list[Array] = self._session.run(self._outputs, feed)
        return outputs

    def _run_all(self, blocks: Sequence[Sequence[Array]]) -> list[Sequence[Array]]:
        """Only a few blocks are in the pool at a time, so another call's never wait behind all of these."""
        if (threads := thread_count()) == 1:
            return super()._run_all(blocks)
        results, running = [], deque[Future[Sequence[Array]]]()
        for block in blocks:
            checkpoint()
            running.append(pool(threads).submit(self._run_timed, block))
            if len(running) > 2 * threads:
                results.append(running.popleft().result())
        return results + [future.result() for future in running]
