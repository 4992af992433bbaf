"""The sampler's draws of variables, some of them cut down to limits."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from densor.density.numerics import FAR
from densor.engine.program import Array, Program
from densor.queries.programs import Programs
from densor.schemas.layout import LOG_ZERO, Encoded, Limit, Mask

NOT_A_PREFIX = "this model reads values in order, so none may be observed after the first unobserved one"


class Particles(NamedTuple):
    state: Array
    centre: Array
    log_weight: NDArray[np.float64]


def log_mean(log_weights: Array) -> Array:
    """log of the mean of exp over the last axis."""
    top = log_weights.max(-1, keepdims=True).clip(min=LOG_ZERO)
    with np.errstate(divide="ignore"):
        mean: Array = top[..., 0] + np.log(np.exp(log_weights - top).mean(-1))
    return mean


def effective_size(log_weights: Array) -> Array:
    """(Σw)² / Σw² over the last axis: how many plain draws the weighted ones are worth."""
    weights = np.exp(log_weights - log_weights.max(-1, keepdims=True).clip(min=LOG_ZERO))
    size: Array = weights.sum(-1) ** 2 / (weights**2).sum(-1).clip(min=1)
    return size


class Proposal:
    """Draws of variables within limits. A log-weight says how much probability the limits kept."""

    def __init__(self, programs: Programs, limits: Mapping[int, Limit]) -> None:
        density = programs.density
        self.programs = programs
        self.allowed, self.counted = np.ones((2, density.class_edges[-1], 1), np.float32)
        self.edges = np.full((2, len(density.numbers), 1), [[[-FAR]], [[FAR]]], np.float32)
        self.choices: dict[int, Array] = {}
        for variable, limit in limits.items():
            self._limit(variable, limit)
        self.uniforms = programs.uniforms + len(self.choices)
        self.log_bound = sum(float(np.log(edges.shape[1])) for edges in self.choices.values())
        """No log-weight is above this."""

    def _limit(self, variable: int, limit: Limit) -> None:
        density = self.programs.density
        first = density.class_edges[variable]
        allowed = self.allowed[first : density.class_edges[variable + 1], 0]
        allowed[: len(limit.classes)] = limit.classes
        if limit.skipped is not None:
            self.counted[first + limit.skipped] = 0
        if not density.layout[variable].number:
            return
        rank, edges = density.numbers.index(variable), np.clip(limit.intervals, -FAR, FAR).T
        if len(limit.intervals) > 1:
            # Each row tries one interval, so the other classes are shared out among the tries.
            self.choices[rank] = edges
            allowed[1:] /= len(limit.intervals)
        else:
            self.edges[:, rank] = edges

    def draw(self, uniforms: Array) -> Particles:
        return self._run(self.programs.sampler, uniforms, self.counted)

    def complete(self, uniforms: Array, fixed: Encoded, given: Mask, drawn: Mask) -> Particles:
        """The network sees the `given` variables of `fixed` ahead, and meets its others in their turn."""
        evidence = (
            fixed.state,
            fixed.centre,
            fixed.follows,
            given.astype(np.float32),
            drawn.astype(np.float32),
        )
        return self._run(self.programs.completer, uniforms, np.ones_like(self.counted), *evidence)

    def _run(self, program: Program, uniforms: Array, counted: Array, *evidence: Array) -> Particles:
        own = self.programs.uniforms
        low, high = edges = self.edges.repeat(uniforms.shape[1], axis=-1)
        for (rank, choices), uniform in zip(self.choices.items(), uniforms[own:], strict=False):
            edges[:, rank] = choices[:, (uniform.astype(np.float64) * choices.shape[1]).astype(int)]
        state, centre, [log_weight] = program(uniforms[:own], self.allowed, counted, low, high, *evidence)
        return Particles(
            state,
            centre,
            np.where(log_weight > LOG_ZERO / 2, log_weight + np.float64(self.log_bound), -np.inf),
        )
