"""The GPU backend: a module captured as CUDA graphs, one for each of a few batch sizes."""

import shutil
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from densor.engine.program import Array, Program, as_tuple

SMALL_BATCHES = (2, 128)
LARGE_BATCHES = (4, 32)
"""In multiples of the block that suits a CPU, which already allows for the size of a row."""

WARM_UP_RUNS = 3

Result = TypeVar("Result")
_capturing = threading.Lock()


def capture(run: Callable[[], Result]) -> tuple[torch.cuda.CUDAGraph, Result]:
    """Records `run` as a graph. Each replay overwrites the tensors in the result."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()  # type: ignore[no-untyped-call]
    with _capturing:
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(WARM_UP_RUNS):
                run()
        torch.cuda.current_stream().wait_stream(stream)
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            return graph, run()


def _pinned(tensor: Tensor) -> Tensor:
    return torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True)


class Lane:
    """One graph with its own stream and pinned buffers. While one lane computes, another can copy."""

    def __init__(self, run: Callable[..., Any], inputs: Sequence[Tensor]) -> None:
        self.stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        self.inputs = inputs
        with torch.no_grad():
            self.graph, self.outputs = capture(lambda: as_tuple(run(*inputs)))
        self.host_inputs = [_pinned(tensor).copy_(tensor) for tensor in inputs]
        self.host_outputs = [_pinned(tensor) for tensor in self.outputs]
        self.rows = 0

    def start(self, inputs: Sequence[Array], rows: int) -> None:
        self.rows = rows
        with torch.cuda.stream(self.stream):
            for array, host, device in zip(inputs, self.host_inputs, self.inputs, strict=True):
                host.numpy()[..., : array.shape[-1]] = array
                device.copy_(host, non_blocking=True)
            self.graph.replay()
            for host, device in zip(self.host_outputs, self.outputs, strict=True):
                host.copy_(device, non_blocking=True)

    def finish(self) -> list[Array]:
        self.stream.synchronize()
        return [host.numpy()[..., : self.rows].copy() for host in self.host_outputs]


class CudaProgram(Program):
    def __init__(
        self, module: nn.Module, examples: Sequence[Array], block: int, device: torch.device, fuse: bool
    ) -> None:
        sizes = sorted({*SMALL_BATCHES, *(block * multiple for multiple in LARGE_BATCHES)})
        super().__init__(examples, sizes[-1])
        # Fusing builds kernels at run time, which takes a C compiler.
        run = torch.compile(module, dynamic=True) if fuse and shutil.which("cc") else module

        def lane(size: int) -> Lane:
            padded = [
                x[..., :1].repeat(size, -1) if split else x
                for x, split in zip(examples, self.has_rows, strict=True)
            ]
            return Lane(run, [torch.tensor(array, device=device) for array in padded])

        self._lanes = {size: lane(size) for size in sizes}
        self._second_lane = lane(self.block)
        self._running = threading.Lock()

    def _run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        rows = inputs[self._counted].shape[-1]
        lane = next(lane for size, lane in self._lanes.items() if size >= rows)
        with self._running:
            lane.start(inputs, rows)
            return lane.finish()

    def _run_all(self, blocks: Sequence[Sequence[Array]]) -> list[Sequence[Array]]:
        lanes = self._lanes[self.block], self._second_lane
        results: list[Sequence[Array]] = []
        with self._running:
            for index, block in enumerate(blocks):
                lanes[index % 2].start(block, block[self._counted].shape[-1])
                if index:
                    results.append(lanes[(index - 1) % 2].finish())
            results.append(lanes[(len(blocks) - 1) % 2].finish())
        return results
