"""Turns weighted draws into exactly n plain ones.

Each draw gets the priority weight / uniform, and the n highest are kept (Duffield, Lund and Thorup, "Priority
sampling", 2007), so no draw is used twice. Once the n-th priority passes the largest possible weight, every
kept draw is one that rejection sampling accepts, and the result is exact.
"""

import secrets
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from densor.engine.program import Array
from densor.queries.constraints import Constraints, from_conditions
from densor.queries.likelihood import Likelihood
from densor.queries.proposal import Particles, Proposal
from densor.schemas.conditions import Conditions
from densor.schemas.errors import InputError
from densor.schemas.layout import Cells

PART_ROWS = 8192
SHARED_ROWS = 128
"""Rounds up to this size share calls of exactly this size, so their rounding never depends on the company."""

LARGEST_ROUND = 32_768
EFFECTIVE_PER_RECORD, LEAST_EFFECTIVE = 4, 256
DRAWS_PER_RECORD, LEAST_DRAWS = 200, 200_000


class Part(NamedTuple):
    """A stretch of a sample. It depends on no other, so parts can be drawn in any order and anywhere."""

    n: int
    seed: int
    first_row: int = 0

    def rng(self, purpose: Literal["draws", "ids"]) -> np.random.Generator:
        return np.random.default_rng([self.first_row, purpose == "ids", self.seed])


class Draws(NamedTuple):
    cells: Cells
    exact: bool
    effective_sample_size: float | None


def new_seed() -> int:
    """Small enough for a JavaScript number."""
    return secrets.randbits(53)


def split(n: int, seed: int) -> list[Part]:
    return [Part(min(PART_ROWS, n - first), seed, first) for first in range(0, n, PART_ROWS)]


class Selection:
    """The best draws for one part so far."""

    def __init__(self, constraints: Constraints, part: Part) -> None:
        self.constraints, self.n, self.rng = constraints, part.n, part.rng("draws")
        self.budget = max(LEAST_DRAWS, DRAWS_PER_RECORD * part.n)
        self.drawn, self.log_sum, self.log_squares = 0, -np.inf, -np.inf
        self.cells: list[Cells] = []
        self.priority = np.empty(0)
        self.outcome: Draws | InputError | None = None

    def next_uniforms(self) -> Array:
        """Asks for a little more than the rounds so far suggest is needed."""
        missing = self.drawn * (1 / max(self._progress(), 0.1) - 1) if self.drawn else self.n
        rows = min(int(1.04 * missing + 3 * missing**0.5) + 4, LARGEST_ROUND)
        return self.constraints.proposal.random(self.rng, rows)

    def add(self, particles: Particles) -> None:
        cells, log_weight = self.constraints.decode(particles, self.rng)
        self.drawn += len(log_weight)
        if (top := log_weight.max()) > -np.inf:
            weight = np.exp(log_weight - top)
            self.log_sum = np.logaddexp(self.log_sum, top + np.log(weight.sum()))
            self.log_squares = np.logaddexp(self.log_squares, 2 * top + np.log(weight @ weight))
        self._keep_best(cells, log_weight + self.rng.standard_exponential(len(log_weight)))
        self.outcome = self._outcome()

    def _keep_best(self, cells: Cells, priority: Array) -> None:
        """They stay in the order drawn: sorted by priority, the first records would be the likeliest."""
        cells, priority = np.hstack([*self.cells, cells]), np.concatenate([self.priority, priority])
        best = np.sort(np.argpartition(-priority, self.n - 1)[: self.n])
        self.cells, self.priority = [cells.take(best, axis=1)], priority[best]

    def _accepted(self) -> int:
        return int((self.priority >= self.constraints.proposal.log_bound).sum())

    def _effective_size(self) -> float:
        return float(np.exp(2 * self.log_sum - self.log_squares)) if self.log_sum > -np.inf else 0.0

    def _progress(self) -> float:
        enough = max(EFFECTIVE_PER_RECORD * self.n, LEAST_EFFECTIVE)
        return max(self._accepted() / self.n, self._effective_size() / enough)

    def _outcome(self) -> Draws | InputError | None:
        if self._accepted() == self.n:
            return Draws(self.cells[0], True, None)
        if (progress := self._progress()) >= 1:
            return Draws(self.cells[0], False, self._effective_size())
        hopeless = self.drawn >= LEAST_DRAWS and progress < self.drawn / self.budget / 2
        if self.drawn < self.budget and not hopeless:
            return None
        cause = "impossible, or too rare" if progress == 0 else "too rare"
        return InputError(
            f"these conditions are {cause} for a budget of {self.budget:,} draws; "
            "loosen them, or turn `restrict` off if they lie outside the training data",
            ("given",),
            "too_rare",
        )


def draw(constraints: Constraints, parts: Sequence[Part]) -> list[Draws | InputError]:
    """One outcome for each part, the same whichever parts are drawn beside it."""
    selections = [Selection(constraints, part) for part in parts]
    while waiting := [selection for selection in selections if selection.outcome is None]:
        rounds = _run(constraints.proposal, [selection.next_uniforms() for selection in waiting])
        for selection, particles in zip(waiting, rounds, strict=True):
            selection.add(particles)
    return [selection.outcome for selection in selections if selection.outcome is not None]


def own_records(likelihood: Likelihood, n: int, seed: int) -> Cells:
    """Draws for the model's own use. A barely trained density may be unable to keep the table's orders."""
    for restrict in (True, False):
        [draws] = draw(from_conditions(likelihood, Conditions(restrict=restrict)), [Part(n, seed)])
        if not isinstance(draws, InputError):
            return draws.cells
    raise InputError("training diverged; lower the recipe's learning_rate")


def _run(proposal: Proposal, rounds: list[Array]) -> list[Particles]:
    small = [uniforms for uniforms in rounds if uniforms.shape[1] <= SHARED_ROWS]
    shared = iter(_run_shared(proposal, small) if small else [])
    return [next(shared) if x.shape[1] <= SHARED_ROWS else proposal.draw(x) for x in rounds]


def _run_shared(proposal: Proposal, rounds: list[Array]) -> list[Particles]:
    ends = np.cumsum([uniforms.shape[1] for uniforms in rounds])
    padded = np.hstack([*rounds, np.full((proposal.uniforms, -ends[-1] % SHARED_ROWS), 0.5, np.float32)])
    blocks = [proposal.draw(block) for block in np.hsplit(padded, padded.shape[1] // SHARED_ROWS)]
    whole = Particles(*(np.concatenate(arrays, axis=-1) for arrays in zip(*blocks, strict=True)))
    return [whole.part(slice(end - x.shape[1], end)) for x, end in zip(rounds, ends, strict=True)]
