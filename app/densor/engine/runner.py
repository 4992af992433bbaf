"""Chooses the backend for a device."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import nn

from densor.engine.cuda import CudaEagerProgram, CudaProgram
from densor.engine.graph_cache import cached_graph
from densor.engine.onnx import OnnxProgram, export
from densor.engine.program import Array, EagerProgram, Program, ProgramModule
from densor.schemas.cancellation import checkpoint
from densor.schemas.errors import InputError
from densor.schemas.options import Device

CPU = torch.device("cpu")
LARGEST_EAGER_BLOCK = 1024
"""Plain torch wants larger blocks to hide its overhead, but past this its temporaries page-fault."""


def pick_device(device: Device) -> torch.device:
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("no CUDA device is available; use auto or cpu", ("device",))
    return torch.device("cuda") if device != "cpu" and torch.cuda.is_available() else CPU


@dataclass(frozen=True)
class Runner:
    """Turns pure torch modules into programs."""

    device: torch.device = CPU
    compiled: bool = True
    cached: bool = False
    """Whether exported graphs are kept on disk."""
    dtype: torch.dtype = torch.float32
    """Only plain torch can run at another precision."""

    def eager(self) -> "Runner":
        return replace(self, compiled=False)

    def compile(
        self, module: nn.Module, examples: Sequence[Array], block: int = 256, is_long: bool = False
    ) -> Program:
        """`examples` are inputs with at least two rows, and `block` is how many rows a CPU takes at once.

        A long graph is neither fused on a GPU nor given memory plans on a CPU: both would cost too much.
        Its operations are small, so in plain torch it takes more rows at once.
        """
        checkpoint(math.inf)
        module, on_gpu = module.to(self.device, self.dtype).eval(), self.device.type == "cuda"
        if not self.compiled:
            eager = CudaEagerProgram if on_gpu else EagerProgram
            block = 4 * block if is_long else min(4 * block, LARGEST_EAGER_BLOCK)
            return eager(module, examples, block, self.device, self.dtype)
        if on_gpu:
            return CudaProgram(module, examples, block, self.device, fuse=not is_long)
        make = partial(export, module, examples)
        graph = cached_graph(module, examples, make) if self.cached else make()
        return OnnxProgram(graph, examples, block, planned=not is_long)

    def part(self, module: nn.Module, examples: Sequence[Array], block: int) -> nn.Module:
        """The module, for plain torch to call many times. It is compiled where that needs no copy."""
        if self.compiled and self.device == CPU:
            return ProgramModule(self.compile(module, examples, block, is_long=True))
        return module
