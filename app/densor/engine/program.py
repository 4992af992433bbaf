"""What every backend makes of a module: a function from arrays to arrays."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from densor.schemas.cancellation import checkpoint

Array = NDArray[Any]


def as_tuple(result: Tensor | tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return result if isinstance(result, tuple) else (result,)


class Program(ABC):
    """Runs a module over any number of rows, a block at a time. It is safe to call from many threads.

    Rows are the last axis. An input whose example has a last axis of 1 is shared by all rows.
    There is a checkpoint before each block, which makes every query stoppable.
    """

    def __init__(self, examples: Sequence[Array], block: int) -> None:
        self.has_rows = [example.shape[-1] > 1 for example in examples]
        self.block, self._examples = block, examples
        self._counted = self.has_rows.index(True)
        self._seconds = [math.inf] * (block.bit_length() + 1)
        """How long a block takes, by the bit length of its rows: the least that the runs so far suggest."""

    def __call__(self, *inputs: Array) -> Sequence[Array]:
        rows = inputs[self._counted].shape[-1]
        if rows == 0:
            return [output[..., :0] for output in self._run(self._examples)]
        if rows <= self.block:
            checkpoint(self._seconds[rows.bit_length()])
            return self._run_timed(inputs)
        checkpoint(self._seconds[-1] * rows / self.block)
        blocks = [
            [
                x[..., start : start + self.block] if split else x
                for x, split in zip(inputs, self.has_rows, strict=True)
            ]
            for start in range(0, rows, self.block)
        ]
        return [np.concatenate(parts, axis=-1) for parts in zip(*self._run_all(blocks), strict=True)]

    @abstractmethod
    def _run(self, inputs: Sequence[Array]) -> Sequence[Array]: ...

    def _run_all(self, blocks: Sequence[Sequence[Array]]) -> list[Sequence[Array]]:
        results = []
        for block in blocks:
            checkpoint()
            results.append(self._run_timed(block))
        return results

    def _run_timed(self, inputs: Sequence[Array]) -> Sequence[Array]:
        start = time.perf_counter()
        outputs = self._run(inputs)
        seconds, size = time.perf_counter() - start, inputs[self._counted].shape[-1].bit_length()
        if seconds < self._seconds[size]:
            # Fewer rows take no longer, and twice the rows at most twice as long.
            self._seconds = [
                min(known, seconds * 2 ** max(other - size, 0)) for other, known in enumerate(self._seconds)
            ]
        return outputs


class EagerProgram(Program):
    """Plain torch, at the module's own precision. It is the reference, and costs nothing to set up."""

    def __init__(
        self,
        module: nn.Module,
        examples: Sequence[Array],
        block: int,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        super().__init__(examples, block)
        self.module, self.device, self.dtype = module, device, dtype

    def _run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        tensors = [
            torch.tensor(x, device=self.device, dtype=self.dtype if x.dtype.kind == "f" else None)
            for x in inputs
        ]
        with torch.inference_mode():
            return [output.cpu().numpy() for output in as_tuple(self.module(*tensors))]


class ProgramModule(nn.Module):
    """A program on the CPU, as a step of a module that runs in plain torch."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self._program = program

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(map(torch.from_numpy, self._program(*(tensor.numpy() for tensor in inputs))))
