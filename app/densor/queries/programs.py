"""A density's few pure steps, each compiled when it is first needed. Queries are plain NumPy over them."""

from functools import cached_property

import numpy as np
from torch import Tensor, nn

from densor.density import families
from densor.density.density import Density, Predictor
from densor.density.heads.base import NumberHead
from densor.density.numerics import FAR
from densor.density.sampler import NumberDraw, Sampler
from densor.engine.program import Array, Program
from densor.engine.runner import Runner

POINTS = 16
"""How many points of each row's distribution one call takes."""

LONGEST_COMPILED_SAMPLER = 72
"""A longer sampler is slow to export. It runs in plain torch, around one compiled draw of a number."""

SAMPLER_BLOCK = 1024
SAMPLER_OUTPUTS = 1 << 22
"""A very wide table takes fewer rows at once, since looking ahead holds all their outputs."""


class Cdf(nn.Module):
    def __init__(self, head: NumberHead) -> None:
        super().__init__()
        self.head = head

    def forward(self, outputs: Tensor, z: Tensor) -> Tensor:
        return self.head.cdf(outputs[:, None], z)


class Quantile(Cdf):
    def forward(self, outputs: Tensor, z: Tensor) -> Tensor:
        return self.head.quantile(outputs[:, None], z)


def _zeros(height: int, rows: int = 2, dtype: type = np.float32) -> Array:
    return np.zeros((height, rows), dtype)


class Programs:
    def __init__(self, density: Density, runner: Runner) -> None:
        self.density, self.runner = density, runner
        variables, numbers = len(density.layout), len(density.numbers)
        self._state = _zeros(variables, dtype=np.int32)
        self._number = _zeros(numbers)
        self._mask = _zeros(variables)
        self._follows = _zeros(density.derived.count)
        self._inputs = [self._state, self._number, self._number, self._number, self._follows]

    @cached_property
    def terms(self) -> Program:
        """Nothing is given, so whatever the network makes of the given variables is a constant."""
        return self.runner.compile(self.density, self._inputs, self.density.block)

    @cached_property
    def conditional_terms(self) -> Program:
        return self.runner.compile(self.density, [*self._inputs, self._mask, self._mask], self.density.block)

    @cached_property
    def predictor(self) -> Program:
        examples = [self._state, self._number, self._follows, self._mask, self._mask]
        return self.runner.compile(Predictor(self.density), examples, self.density.block)

    @cached_property
    def uniforms(self) -> int:
        """How many random numbers the sampler takes for a row."""
        return self._plain_sampler.uniforms

    @cached_property
    def sampler(self) -> Program:
        """Draws whole records."""
        return self._sampler([])

    @cached_property
    def completer(self) -> Program:
        """Draws what each row's evidence leaves open."""
        return self._sampler([self._state, self._number, self._follows, self._mask, self._mask])

    def _sampler(self, evidence: list[Array]) -> Program:
        classes = _zeros(self.density.class_edges[-1], rows=1)
        examples = [_zeros(self.uniforms), classes, classes, self._number, self._number, *evidence]
        if self._plain_sampler.length <= LONGEST_COMPILED_SAMPLER:
            return self.runner.compile(self._plain_sampler, examples, SAMPLER_BLOCK, is_long=True)
        block = min(
            max(SAMPLER_OUTPUTS // self.density.network.output_edges[-1], SAMPLER_BLOCK // 4), SAMPLER_BLOCK
        )
        return self.runner.eager().compile(self._long_sampler, examples, block, is_long=True)

    @cached_property
    def _plain_sampler(self) -> Sampler:
        return families.sampler(self.density, NumberDraw(self.density.head))

    @cached_property
    def _long_sampler(self) -> Sampler:
        if not self.density.numbers:
            return self._plain_sampler
        head = self.density.head
        examples = [_zeros(head.size), _zeros(2), _zeros(1), _zeros(1)]
        return families.sampler(self.density, self.runner.part(NumberDraw(head), examples, 2 * SAMPLER_BLOCK))

    def compile_all(self) -> list[Program]:
        any_order = [self.conditional_terms, self.predictor] if self.density.network.any_order else []
        numbers = [self._cdf, self._quantile] if self.density.numbers and any_order else []
        return [self.terms, self.sampler, self.completer, *any_order, *numbers]

    def cdf(self, head_outputs: Array, z: Array) -> Array:
        """Each row's CDF at its own (points, rows) places."""
        return _at_points(self._cdf, head_outputs, z)

    def quantile(self, head_outputs: Array, levels: Array) -> Array:
        """One for each row."""
        return np.asarray(self._quantile(head_outputs, levels[None].astype(np.float32))[0][0], np.float64)

    @cached_property
    def _cdf(self) -> Program:
        return self.runner.compile(Cdf(self.density.head), [_zeros(self.density.head.size), _zeros(POINTS)])

    @cached_property
    def _quantile(self) -> Program:
        examples = [_zeros(self.density.head.size), _zeros(1)]
        return self.runner.compile(Quantile(self.density.head), examples, block=2048, is_long=True)


def _at_points(program: Program, head_outputs: Array, points: Array) -> Array:
    """A program's shapes are fixed but for the rows, so further points are folded into the rows."""
    count, rows = points.shape
    groups = -(-count // POINTS)
    padded = np.zeros((POINTS * groups, rows), np.float32)
    padded[:count] = points.clip(-FAR, FAR)
    [values] = program(np.tile(head_outputs, groups), padded.reshape(POINTS, groups * rows))
    return values.reshape(padded.shape)[:count].astype(np.float64)
