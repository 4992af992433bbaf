"""The GPU backend: a module captured as CUDA graphs, one for each of a few batch sizes."""

import logging
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from densor.engine.gpu import Graph, the_gpu
from densor.engine.program import Array, EagerProgram, Program, as_tuple
from densor.schemas.cancellation import checkpoint

log = logging.getLogger(__name__)

SMALL_BATCHES = (2, 128)
LARGE_BATCHES = (4, 32)
"""In multiples of the block that suits a CPU, which already allows for the size of a row."""

BLOCKS_AT_ONCE = 8
"""How many blocks of a large input run before the GPU is let go, for other calls and for a checkpoint."""


class Lane:
    """One graph with its buffers. Graphs run one at a time, but one lane can copy while another computes."""

    def __init__(self, run: Callable[..., Any], inputs: Sequence[Tensor], beside: Graph | None) -> None:
        self.inputs = inputs
        self.outputs = [torch.empty_like(output) for output in as_tuple(run(*inputs))]

        def fill_outputs() -> None:
            for kept, output in zip(self.outputs, as_tuple(run(*inputs)), strict=True):
                kept.copy_(output)

        self.graph = the_gpu().capture(fill_outputs, beside)
        self.host_inputs = [_pinned(tensor).copy_(tensor) for tensor in inputs]
        self.host_outputs = [_pinned(tensor) for tensor in self.outputs]
        self.copied_out = torch.cuda.Event()  # type: ignore[no-untyped-call]
        self.rows = 0

    def start(self, inputs: Sequence[Array], rows: int) -> None:
        gpu, self.rows = the_gpu(), rows
        with torch.cuda.stream(gpu.upload):
            for array, host, device in zip(inputs, self.host_inputs, self.inputs, strict=True):
                host.numpy()[..., : array.shape[-1]] = array
                device.copy_(host, non_blocking=True)
        gpu.compute.wait_stream(gpu.upload)
        with torch.cuda.stream(gpu.compute):
            self.graph.replay()
        gpu.download.wait_stream(gpu.compute)
        with torch.cuda.stream(gpu.download):
            for host, device in zip(self.host_outputs, self.outputs, strict=True):
                host.copy_(device, non_blocking=True)
        self.copied_out.record(gpu.download)

    def finish(self) -> list[Array]:
        self.copied_out.synchronize()
        return [host.numpy()[..., : self.rows].copy() for host in self.host_outputs]


class CudaProgram(Program):
    def __init__(
        self, module: nn.Module, examples: Sequence[Array], block: int, device: torch.device, fuse: bool
    ) -> None:
        sizes = sorted({*SMALL_BATCHES, *(block * multiple for multiple in LARGE_BATCHES)})
        super().__init__(examples, sizes[-1])
        run = Fused(module) if fuse else module
        lanes: list[Lane] = []
        with the_gpu().running_plain(), torch.no_grad():
            # The largest come first, so that the others fit in the memory that they leave.
            for size in [self.block, *reversed(sizes)]:
                padded = [
                    x[..., :1].repeat(size, -1) if split else x
                    for x, split in zip(examples, self.has_rows, strict=True)
                ]
                inputs = [torch.tensor(array, device=device) for array in padded]
                lanes.append(Lane(run, inputs, lanes[0].graph if lanes else None))
        self._lanes = dict(zip(sizes, reversed(lanes), strict=False))
        self._largest_lanes = lanes[:2]

    def _run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        rows = inputs[self._counted].shape[-1]
        lane = next(lane for size, lane in self._lanes.items() if size >= rows)
        with the_gpu().replaying():
            lane.start(inputs, rows)
            return lane.finish()

    def _run_all(self, blocks: Sequence[Sequence[Array]]) -> list[Sequence[Array]]:
        results: list[Sequence[Array]] = []
        for first in range(0, len(blocks), BLOCKS_AT_ONCE):
            checkpoint()
            with the_gpu().replaying():
                results += self._run_overlapped(blocks[first : first + BLOCKS_AT_ONCE])
        return results

    def _run_overlapped(self, blocks: Sequence[Sequence[Array]]) -> list[Sequence[Array]]:
        lanes = self._largest_lanes
        results: list[Sequence[Array]] = []
        for index, block in enumerate(blocks):
            lanes[index % 2].start(block, block[self._counted].shape[-1])
            if index:
                results.append(lanes[(index - 1) % 2].finish())
        return [*results, lanes[(len(blocks) - 1) % 2].finish()]


class CudaEagerProgram(EagerProgram):
    def _run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        with the_gpu().running_plain():
            return super()._run(inputs)


class Fused:
    """A module with its kernels fused by Inductor, or as it is where that fails.

    Inductor builds kernels at run time, which takes a C compiler, Python's headers and a recent card.
    """

    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self._compiled: Callable[..., Any] | None = None
        self.has_failed = False

    def __call__(self, *inputs: Tensor) -> Any:
        if not self.has_failed:
            try:
                with warnings.catch_warnings(action="ignore"):  # About torch's own code, and TensorFloat32.
                    # Not isolated, all models would share torch's limit of eight compilations.
                    self._compiled = self._compiled or torch.compile(  # type: ignore[call-overload]
                        self._module.forward, dynamic=True, isolate_recompiles=True
                    )
                    return self._compiled(*inputs)
            except Exception as error:
                self.has_failed = True
                log.warning("running without fused kernels: %s", str(error).strip().partition("\n")[0])
        return self._module(*inputs)


def _pinned(tensor: Tensor) -> Tensor:
    return torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True)
