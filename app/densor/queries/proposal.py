"""Weighted draws of some variables, with others fixed and some cut down to limits."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from densor.density.numerics import FAR
from densor.engine.program import Array
from densor.queries.programs import Programs
from densor.schemas.errors import InputError
from densor.schemas.layout import ABSENT, Encoded, Limit, Mask

PARTICLES = 1024
"""The draws behind an answer that has no closed form."""

NOT_A_PREFIX = "this model reads values in order, so none may be observed after the first unobserved one"


class Particles(NamedTuple):
    state: Array
    centre: Array
    log_weight: NDArray[np.float64]

    def part(self, rows: slice | Array) -> "Particles":
        return Particles(*(array[..., rows] for array in self))


def log_mean(log_weights: Array) -> Array:
    """log of the mean of exp over the last axis."""
    top = log_weights.max(-1, keepdims=True)
    mean: Array = top[..., 0] + np.log(np.exp(log_weights - top).mean(-1))
    return mean


def effective_size(log_weight: Array) -> float:
    """(Σw)² / Σw²: how many plain draws the weighted ones are worth."""
    weight = np.exp(log_weight - log_weight.max())
    return float(weight.sum() ** 2 / (weight**2).sum())


class Proposal:
    """Draws whose weights make them stand for p(drawn within limits | fixed), up to a constant.

    `fixed` is one encoded row, and `drawn` marks variables that are absent from it. A network with one order
    cannot look ahead, so there the fixed values that follow a drawn one count through the weights.
    """

    def __init__(self, programs: Programs, fixed: Encoded, drawn: Mask, limits: Mapping[int, Limit]) -> None:
        density = programs.density
        self.programs, self.fixed, self.drawn = programs, fixed, drawn
        is_fixed = fixed.state[:, 0] != ABSENT
        self.late = is_fixed & (drawn.cumsum() > 0) & (not density.network.any_order)
        if density.network.prefix_only and self.late.any():
            raise InputError(NOT_A_PREFIX)
        self.allowed = np.ones((density.class_edges[-1], 1), np.float32)
        self.edges = np.full((2, len(density.numbers), 1), [[[-FAR]], [[FAR]]], np.float32)
        self.choices: dict[int, Array] = {}
        for variable, limit in limits.items():
            self._limit(variable, limit)
        self.uniforms = programs.uniforms + len(self.choices)
        self.log_choices = sum(float(np.log(edges.shape[1])) for edges in self.choices.values())
        self.log_bound = np.inf if self.late.any() else self.log_choices
        """No log-weight is above this."""

    def _limit(self, variable: int, limit: Limit) -> None:
        density = self.programs.density
        allowed = self.allowed[density.class_edges[variable] : density.class_edges[variable + 1], 0]
        allowed[:] = limit.classes
        if not density.layout[variable].number:
            return
        rank, edges = density.numbers.index(variable), np.clip(limit.intervals, -FAR, FAR).T
        if len(limit.intervals) > 1:
            # Each row tries one interval, so the other classes are shared out among the tries.
            self.choices[rank] = edges
            allowed[1:] /= len(limit.intervals)
        elif limit.intervals:
            self.edges[:, rank] = edges
        else:
            allowed[0] = 0

    def random(self, rng: np.random.Generator, rows: int) -> Array:
        return rng.random((self.uniforms, rows), np.float32)

    def draw(self, uniforms: Array) -> Particles:
        state, centre, log_weight = self._unweighted(uniforms)
        if self.late.any():
            log_weight = log_weight + self._terms(state, centre)[self.late].sum(0)
        return Particles(state, centre, log_weight)

    def marginal_terms(self, uniforms: Array) -> tuple[Array, float]:
        """log p(x_j | the fixed variables before j) for each fixed one, and the effective sample size."""
        state, centre, _ = self._unweighted(uniforms)
        running = (self._terms(state, centre) * (self.fixed.state != ABSENT)).cumsum(0)
        return np.diff(log_mean(running), prepend=0), effective_size(running[-1])

    def _unweighted(self, uniforms: Array) -> Particles:
        own = self.programs.uniforms
        low, high = edges = self.edges.repeat(uniforms.shape[1], axis=-1)
        for (rank, choices), uniform in zip(self.choices.items(), uniforms[own:], strict=True):
            edges[:, rank] = choices[:, (uniform.astype(np.float64) * choices.shape[1]).astype(int)]
        target = self.drawn[:, None].astype(np.float32)
        state, centre, log_weight = self.programs.sampler(
            uniforms[:own], self.fixed.state, self.fixed.centre, target, self.allowed, low, high
        )
        return Particles(state, centre, log_weight[0].astype(np.float64) + self.log_choices)

    def _terms(self, state: Array, centre: Array) -> Array:
        """Only the terms of fixed variables mean anything: a drawn one has no cell."""
        width, log_measure = (x.repeat(state.shape[1], 1) for x in (self.fixed.width, self.fixed.log_measure))
        return self.programs.terms(state, centre, width, log_measure)[0].astype(np.float64)
