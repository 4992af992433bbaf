"""An evaluation as one HTML page, with no script and nothing to fetch."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from densor.evaluation.fidelity import PairFit
from densor.evaluation.measure import Evaluation

_SHOWN_PAIRS = 3


class Scale(NamedTuple):
    """An axis that runs between round numbers."""

    ticks: list[float]

    @classmethod
    def covering(cls, values: Sequence[float]) -> "Scale":
        low, high = min(values), max(values)
        rough = (high - low) / 5 or 1
        unit = 10 ** math.floor(math.log10(rough))
        step = next(factor * unit for factor in (1, 2, 5, 10) if factor * unit >= rough)
        first = math.floor(low / step)
        return cls([step * tick for tick in range(first, max(math.ceil(high / step), first + 1) + 1)])

    def percent(self, value: float) -> float:
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)


def render(evaluation: Evaluation, model_name: str, data_name: str) -> str:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": percent, "count": "{:,.0f}".format, "cell": _cell}
    templates.globals |= {"scale": Scale.covering, "zip": zip}
    strongest = sorted(evaluation.pairs, key=lambda pair: -pair.dependence[0])[:_SHOWN_PAIRS]
    return templates.get_template("report.html").render(
        vars(evaluation),
        notices=evaluation.notices,
        model_name=model_name,
        data_name=data_name,
        strongest_pairs=strongest,
        furthest_pairs=_furthest(evaluation.pairs, strongest),
    )


def percent(share: float | None) -> str:
    if share is None:
        return "n/a"
    return f"{100 * share:.2g}%" if share < 0.01 else f"{share:.1%}"


def _furthest(pairs: list[PairFit], shown: list[PairFit]) -> list[PairFit]:
    others = [pair for pair in pairs if pair.names not in [taken.names for taken in shown]]
    return sorted(others, key=lambda pair: -pair.distance.excess)[:_SHOWN_PAIRS]


def _cell(value: object) -> str:
    if value is None:
        return "(empty)"
    text = f"{value:.10g}" if isinstance(value, float) else str(value)
    return text if len(text) <= 80 else text[:79] + "…"
