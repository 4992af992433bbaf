"""Turns weighted draws into exactly n plain ones.

Each draw gets the priority weight / uniform, and the n highest are kept (Duffield, Lund and Thorup, "Priority
sampling", 2007), so no draw is used twice. Once the n-th priority passes the largest possible weight, every
kept draw is one that rejection sampling accepts, and the result is exact.
"""

import secrets
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from densor.engine.program import Array
from densor.queries.completion import Completion
from densor.queries.constraints import Constraints, from_conditions
from densor.queries.likelihood import Likelihood
from densor.schemas.conditions import Conditions
from densor.schemas.errors import InputError
from densor.schemas.layout import LOG_ZERO, Cells, Floats, Limit
from densor.tables.output import Origin

PART_ROWS = 8192
SHARED_ROWS = 128
"""Rounds up to this size share calls of exactly this size, so their rounding never depends on the company."""

LARGEST_ROUND, ROUND_CELLS = 32_768, 1 << 21
EFFECTIVE_PER_RECORD, LEAST_EFFECTIVE = 4, 256
DRAWS_PER_RECORD, LEAST_DRAWS = 200, 200_000
WEIGHED_PER_RECORD, LEAST_WEIGHED = 60, 20_000
"""Where weights only sharpen the network's proposal, so many possible records are enough."""


class Part(NamedTuple):
    """A stretch of a sample. It depends on no other, so parts can be drawn in any order and anywhere."""

    n: int
    seed: int
    first_row: int = 0


class Draws(NamedTuple):
    cells: Cells
    exact: bool
    effective_sample_size: float | None
    origin: Origin


def new_seed() -> int:
    """Small enough for a JavaScript number."""
    return secrets.randbits(53)


def split(n: int, seed: int) -> list[Part]:
    return [Part(min(PART_ROWS, n - first), seed, first) for first in range(0, n, PART_ROWS)]


class Selection:
    """The best draws for one part so far."""

    def __init__(self, constraints: Constraints, part: Part) -> None:
        self.constraints, self.n, self.part = constraints, part.n, part
        self.rng = np.random.default_rng([part.first_row, 0, part.seed])
        self.budget = max(LEAST_DRAWS, DRAWS_PER_RECORD * part.n)
        self.drawn, self.log_sum, self.log_squares = 0, -np.inf, -np.inf
        self.possible = 0
        self.largest_round = min(LARGEST_ROUND, ROUND_CELLS // len(constraints.table.columns))
        self.cells: list[Cells] = []
        self.priority, self.people = np.empty(0), np.empty(0, np.int64)
        self.outcome: Draws | InputError | None = None

    def next_uniforms(self) -> Array:
        """Asks for a little more than the rounds so far suggest is needed."""
        missing = self.drawn * (1 / max(self._progress(), 0.1) - 1) if self.drawn else self.n
        rows = min(int(1.04 * missing + 3 * missing**0.5) + 4, self.largest_round)
        uniforms = self.rng.random((self.constraints.uniforms, rows), np.float32)
        if people := self.constraints.table.people:
            # Traits come first in the order, so rows that share their uniforms share their values.
            firsts = people[0].assign(rows, self.n, self.rng)
            shared = [
                row for trait in people[0].traits for row in self.constraints.completion.uniforms_of(trait)
            ]
            uniforms[shared] = uniforms[shared][:, firsts]
            self.people = np.concatenate([self.people, firsts + self.drawn])
        return uniforms

    def add(self, cells: Cells, log_weight: Floats) -> None:
        self.drawn += len(log_weight)
        self.possible += int(np.isfinite(log_weight).sum())
        if (top := log_weight.max()) > -np.inf:
            weight = np.exp(log_weight - top)
            self.log_sum = np.logaddexp(self.log_sum, top + np.log(weight.sum()))
            self.log_squares = np.logaddexp(self.log_squares, 2 * top + np.log(weight @ weight))
        self._keep_best(cells, log_weight + self.rng.standard_exponential(len(log_weight)))
        self.outcome = self._outcome()

    def _keep_best(self, cells: Cells, priority: Array) -> None:
        """They stay in the order drawn: sorted by priority, the first records would be the likeliest."""
        cells, priority = np.hstack([*self.cells, cells]), np.concatenate([self.priority, priority])
        # Any accepted draws will do, and the first ones keep a person's rows together.
        best = np.sort(np.argsort(-priority.clip(max=self.constraints.log_bound), kind="stable")[: self.n])
        self.cells, self.priority = [cells.take(best, axis=1)], priority[best]
        self.people = self.people[best] if len(self.people) else self.people

    def _draws(self, effective_size: float | None) -> Draws:
        [cells], people = self.cells, None
        if len(self.people):
            # A condition can still give one person's rows different traits, and they are then different
            # people.
            traits = np.nan_to_num(cells[list(self.constraints.table.people[0].traits)], nan=np.inf)
            is_same = (traits[:, 1:] == traits[:, :-1]).all(axis=0) & (np.diff(self.people) == 0)
            order = self.rng.permutation(self.n)
            cells, people = cells[:, order], np.r_[0, (~is_same).cumsum()][order]
        return Draws(
            cells, effective_size is None, effective_size, Origin(self.part.seed, self.part.first_row, people)
        )

    def _accepted(self) -> int:
        return int((self.priority >= self.constraints.log_bound).sum())

    def _effective_size(self) -> float:
        return float(np.exp(2 * self.log_sum - self.log_squares)) if self.log_sum > -np.inf else 0.0

    def _progress(self) -> float:
        enough = max(EFFECTIVE_PER_RECORD * self.n, LEAST_EFFECTIVE)
        weighed = (
            self.constraints.is_weighed * self.possible / max(WEIGHED_PER_RECORD * self.n, LEAST_WEIGHED)
        )
        return max(self._accepted() / self.n, self._effective_size() / enough, weighed)

    def _outcome(self) -> Draws | InputError | None:
        if self._accepted() == self.n:
            return self._draws(None)
        if (progress := self._progress()) >= 1:
            return self._draws(self._effective_size())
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
        rounds = _run(constraints, [selection.next_uniforms() for selection in waiting])
        for selection, drawn in zip(waiting, rounds, strict=True):
            selection.add(*drawn)
    return [selection.outcome for selection in selections if selection.outcome is not None]


def own_records(likelihood: Likelihood, n: int, seed: int) -> Cells:
    """Draws for the model's own use. A barely trained density may be unable to keep the table's orders."""
    for restrict in (True, False):
        [draws] = draw(from_conditions(likelihood, Conditions(restrict=restrict)), [Part(n, seed)])
        if not isinstance(draws, InputError):
            return draws.cells
    raise InputError("training diverged; lower the recipe's learning_rate")


def _run(constraints: Constraints, rounds: list[Array]) -> list[tuple[Cells, Floats]]:
    small = [uniforms for uniforms in rounds if uniforms.shape[1] <= SHARED_ROWS]
    shared = iter(_run_shared(constraints, small) if small else [])
    return [next(shared) if x.shape[1] <= SHARED_ROWS else constraints.draw(x) for x in rounds]


def _run_shared(constraints: Constraints, rounds: list[Array]) -> list[tuple[Cells, Floats]]:
    ends = np.cumsum([uniforms.shape[1] for uniforms in rounds])
    padded = np.hstack([*rounds, np.full((constraints.uniforms, -ends[-1] % SHARED_ROWS), 0.5, np.float32)])
    blocks = [constraints.draw(block) for block in np.hsplit(padded, padded.shape[1] // SHARED_ROWS)]
    cells, log_weight = (
        np.split(np.concatenate(arrays, axis=-1), ends, axis=-1) for arrays in zip(*blocks, strict=True)
    )
    return list(zip(cells, log_weight, strict=True))[:-1]


def tilted_records(likelihood: Likelihood, n: int, odds: Mapping[int, Sequence[float]]) -> Cells:
    """Seeded draws in which some variables' classes are so many times as likely. Some may repeat."""
    table, rng = likelihood.table, np.random.default_rng(0)
    tilts = {variable: Limit(np.array(shares)) for variable, shares in odds.items()}
    completion = Completion(likelihood, range(len(table.columns)), table.trained_regions(), tilts=tilts)
    cells, log_weight = completion.draw_whole(rng.random((completion.uniforms, 2 * n), np.float32))
    running = np.exp(log_weight - log_weight.max().clip(min=LOG_ZERO)).cumsum()
    return cells[:, running.searchsorted((np.arange(n) + 0.5) / n * running[-1])]
