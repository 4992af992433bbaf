"""Whole histories of new entities, drawn event by event and many at once.

Each step draws a time given the history so far, and then the other columns given that time. The network is
told how much of the period is left, and says whether another event follows.
"""

from collections.abc import Sequence

import numpy as np

from densor.engine.program import Array
from densor.history.log import EVENT, Log, Recorder
from densor.history.summaries import summarise
from densor.queries.completion import Completion, Partial
from densor.queries.constraints import learned_checks, regions_of, rule_checks
from densor.queries.likelihood import Likelihood
from densor.queries.sample import PART_ROWS, Draws, Part
from densor.schemas.conditions import Conditions
from densor.schemas.errors import InputError
from densor.schemas.layout import NULL, OMITTED, Cells, Floats, Mask
from densor.tables.columns import zones
from densor.tables.columns.time import Time
from densor.tables.events import AT_ONCE, NEVER
from densor.tables.output import Origin
from densor.tables.stand_ins.base import Indices
from densor.tables.text.dates import DAY

_TRIES = (1, 3, 12, 100)
"""Draws for each row that still has no valid one."""
_SPARE_ENTITIES = 24


class Rollout:
    """Conditions hold for every event, but do not reweigh a history, so such a sample is not exact."""

    def __init__(self, likelihood: Likelihood, conditions: Conditions) -> None:
        self.likelihood, self.table = likelihood, likelihood.table
        self.recorder = Recorder(self.table)
        self.events, self.width = self.recorder.events, len(self.table.columns)
        time = self.table.columns[self.events.time]
        assert isinstance(time, Time)
        self.time, self.is_exact = time, not conditions.given and not conditions.rules
        regions = regions_of(self.table, conditions.given, conditions.restrict)
        if self.events.time in regions and regions[self.events.time].is_asked:
            raise InputError(
                "histories span the trained period; filter them afterwards", ("given", time.name)
            )
        rules = [self.table.comparison(rule, ("rules", index)) for index, rule in enumerate(conditions.rules)]
        self.checks = [
            *learned_checks(self.table, np.ones(self.width, bool) * conditions.restrict),
            *rule_checks(rules),
        ]
        own = {index: region for index, region in regions.items() if index < len(self.table.own_columns)}
        self.completion = Completion(likelihood, range(self.width), own)
        self.at = {
            s.kind: place - len(self.events.summaries) for place, s in enumerate(self.events.summaries)
        }

    def draw(self, parts: Sequence[Part]) -> list[Draws | InputError]:
        return [self._draw(part) for part in parts]

    def _draw(self, part: Part) -> Draws | InputError:
        rng = np.random.default_rng([part.first_row, 0, part.seed])
        cells, log, entities = np.empty((self.width, 0)), np.empty(0, EVENT), 0
        while len(log) < part.n + _SPARE_ENTITIES * (part.n == PART_ROWS):
            wanted = (part.n - len(log)) / self.events.mean_length
            count = int(1.1 * max(wanted, 0)) + (_SPARE_ENTITIES if part.n == PART_ROWS else 1)
            drawn, events = self._histories(np.arange(count) + entities, part.n, rng)
            if not len(events):
                return InputError("no event meets these conditions; loosen them", ("given",), "too_rare")
            cells, log, entities = np.hstack([cells, drawn]), np.concatenate([log, events]), entities + count
        owners = log["keys"][:, 0].astype(np.int64) - 1
        rank = _whole_histories(np.bincount(owners), part.n, is_last=part.n < PART_ROWS)[owners]
        rows = np.lexsort([log["time"], rank])[: part.n]
        partners = log["keys"][rows, 1 : len(self.events.entities)].T.astype(np.int64) - 1
        origin = Origin(part.seed, part.first_row, rank[rows], tuple(partners))
        return Draws(cells[:, rows], self.is_exact, None if self.is_exact else float(part.n), origin)

    def _histories(self, entities: Indices, longest: int, rng: np.random.Generator) -> tuple[Cells, Log]:
        """Rows come step by step. `latest` is each living entity's last row."""
        latest = np.full((self.width, len(entities)), OMITTED)
        past = np.zeros(0, EVENT)
        steps: list[Cells] = []
        logs: list[Log] = []
        for _ in range(longest):
            cells, is_valid = self._step(entities, latest, past, rng)
            entities, cells = entities[is_valid], cells[:, is_valid]
            steps.append(cells)
            logs.append(self._events(entities, cells, past, rng))
            goes_on = cells[self.at["next"]] != NEVER
            entities, latest = entities[goes_on], cells[:, goes_on]
            if not len(entities):
                break
            past = np.concatenate(logs[-self.events.entities[0].kept - 1 :])
            past = past[np.isin(past["keys"][:, 0], entities + 1)]
        return np.hstack(steps), np.concatenate(logs)

    def _step(
        self, entities: Indices, latest: Cells, past: Log, rng: np.random.Generator
    ) -> tuple[Cells, Mask]:
        events, at, last_time = self.events, self.at, latest[self.events.time]
        is_first, traits = last_time == OMITTED, list(self.table.people[0].traits)
        now = np.zeros(len(entities), EVENT)
        now["keys"][:, 0], now["time"] = entities + 1, np.where(is_first, self.time.low, last_time) + 1e-3
        known = np.full(latest.shape, OMITTED)
        context = slice(-len(events.summaries), at["time left"])
        known[context] = summarise(self.recorder, 0, past, now)[: at["time left"] + len(events.summaries)]
        known[at["time left"]], known[traits] = self.time.high - now["time"], latest[traits]
        known[at["gap"], is_first] = NULL
        timed, is_valid = self._first_valid(known, last_time, rng, timing=True)
        # Events at one instant share their history.
        is_tied = latest[at["next"]] == AT_ONCE
        fixed = [*range(self.width)[context], *traits, at["time left"], at["gap"], events.time]
        known[fixed] = np.where(is_tied, latest[fixed], timed[fixed])
        is_valid |= is_tied
        known[events.time] = np.where(is_valid, known[events.time], self.time.high)
        known[at["time left now"]] = self.time.high - known[events.time]
        cells, has_values = self._first_valid(known, last_time, rng, timing=False)
        return cells, is_valid & has_values

    def _first_valid(
        self, known: Cells, last_time: Floats, rng: np.random.Generator, timing: bool
    ) -> tuple[Cells, Mask]:
        cells, is_valid = known.copy(), np.zeros(known.shape[1], bool)
        for tries in _TRIES[timing:]:
            rows = np.flatnonzero(~is_valid).repeat(tries)
            if not len(rows):
                break
            records = Partial.of(self.likelihood, known[:, rows])
            uniforms = rng.random((self.completion.uniforms, len(rows)), np.float32)
            drawn, log_weight = self.completion.draw(records, uniforms, weighed=False)
            if timing:
                is_possible = np.isfinite(log_weight) | (last_time[rows] < OMITTED)
                passes = self._timed(drawn, last_time[rows], rng) & is_possible
            else:
                for marks, penalty in self.checks:
                    log_weight[marks(drawn) & (rng.standard_exponential(len(rows)) < penalty)] = -np.inf
                passes = np.isfinite(log_weight)
            cells[:, rows[passes]], is_valid[rows[passes]] = drawn[:, passes], True
        return cells, is_valid

    def _timed(self, drawn: Cells, last_time: Floats, rng: np.random.Generator) -> Mask:
        """Moves each later event to the drawn gap after the last one, and says which can be so."""
        time, gap, is_later = self.time, drawn[self.at["gap"]], last_time < OMITTED
        own = time.ordinary(drawn[self.events.time])
        start, steps = np.where(is_later, last_time, time.low), np.nan_to_num(gap).clip(-1, 1e12)
        if self.events.gap_in_days:
            day, clock = (zones.to_wall_clock(np.nan_to_num(times), time.zone) for times in (start, own))
            moved = zones.to_instant(
                ((day // DAY + steps) * DAY + clock % DAY).clip(max=time.high + DAY), time.zone
            )
        else:
            moved = (start + steps * time.step).clip(max=time.high + DAY)
        moved = drawn[self.events.time] = np.where(
            is_later, time.snap(moved) if time.day_of_month else moved, own
        )
        # A gap knows no weekdays, so the quiet ones are thinned out here.
        busy = np.array(self.events.weekdays)[np.nan_to_num(time.part_of(moved, "weekday")).astype(int)]
        is_busy = (rng.random(len(gap)) < busy) | (not self.events.gap_in_days)
        return np.asarray(
            (moved <= time.high) & (~is_later | ((moved > last_time) & ~np.isnan(gap) & is_busy))
        )

    def _events(self, entities: Indices, cells: Cells, past: Log, rng: np.random.Generator) -> Log:
        log = self.recorder.record([{}] * len(entities), cells)
        log["keys"][:, 0], log["omitted"], log["id"] = entities + 1, 0, rng.integers(2**63, size=len(log))
        for partner, entity in list(enumerate(self.events.entities))[1:]:
            log["keys"][:, partner] = rng.integers(entity.count, size=len(log)) + 1
            is_habit = cells[self.events.place("partner seen", 0, partner)] > 0
            if len(past) and is_habit.any():
                log["keys"][is_habit, partner] = _earlier_choice(past, log["keys"][is_habit, 0], partner, rng)
        return log


def _earlier_choice(past: Log, keys: Array, partner: int, rng: np.random.Generator) -> Array:
    """For each key, the partner in one of its earlier events."""
    order = past["keys"][:, 0].argsort(kind="stable")
    first, end = (past["keys"][order, 0].searchsorted(keys, side) for side in ("left", "right"))
    places = rng.integers(first, np.maximum(end, first + 1)).clip(max=len(order) - 1)
    chosen: Array = past["keys"][order[places], partner]
    return chosen


def _whole_histories(lengths: Indices, rows: int, is_last: bool) -> Indices:
    """Each history's place in the part. A part that is not the last ends with a history, if it can."""
    ranks = np.arange(len(lengths))
    if is_last:
        return ranks
    fixed = max(int(lengths.cumsum().searchsorted(rows, "right")) - 2, 0)
    room = rows - int(lengths[:fixed].sum())
    sums: dict[int, list[int]] = {0: []}
    for index, length in list(enumerate(lengths.tolist()))[fixed:]:
        sums = {
            total + length: [*used, index] for total, used in sums.items() if total + length <= room
        } | sums
        if room in sums:
            ranks[fixed:] += len(lengths) * ~np.isin(ranks[fixed:], sums[room])
            break
    return ranks
