"""An evaluation and its verdicts as one HTML page, with no script and nothing to fetch."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from densor.evaluation import verdicts
from densor.evaluation.detection import ALERT_ROWS, USUAL_ALPHA
from densor.evaluation.fidelity import column_fit
from densor.evaluation.figures import percent
from densor.evaluation.findings import Verdict
from densor.evaluation.measure import Evaluation
from densor.evaluation.pictures import pictures
from densor.schemas.layout import OMITTED
from densor.tables.image import ImageTable
from densor.tables.labelling import ANOMALY, NORMAL
from densor.tables.names import Names

_SHOWN_PAIRS, _SHOWN_IMAGES = 3, 24
_LONGEST_CELL = 80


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


def render(found: Evaluation, judged: Sequence[Verdict], model_name: str, data_name: str) -> str:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": percent, "count": "{:,.0f}".format, "cell": _cell}
    templates.globals |= {"scale": Scale.covering, "zip": zip}
    strongest = sorted(found.pairs, key=lambda pair: -pair.dependence)[:_SHOWN_PAIRS]
    shown = [pair.names for pair in strongest]
    return templates.get_template("report.html").render(
        found=found,
        card=found.model.card,
        verdicts=judged,
        grades={finding.figure: finding.grade for verdict in judged for finding in verdict.findings},
        rules=verdicts,
        model_name=model_name,
        data_name=data_name,
        usual=found.levels[USUAL_ALPHA],
        alert_rows=ALERT_ROWS,
        label_words={ANOMALY: "a known anomaly", NORMAL: "labelled normal"} if found.detection else {},
        known_name=Names(found.model.table.names).find,
        strongest_pairs=strongest,
        furthest_pairs=[pair for pair in found.pairs if pair.names not in shown][:_SHOWN_PAIRS],
        images=_images(found),
    )


def _images(found: Evaluation) -> dict[str, Any] | None:
    """Pixels say little one by one, so an image model's rows are shown as pictures."""
    if not isinstance(table := found.model.table, ImageTable):
        return None
    draw, observed = partial(pictures, table), found.real != OMITTED
    return {
        "draw": draw,
        "real": draw(found.real[:, :_SHOWN_IMAGES]),
        "synthetic": draw(found.synthetic[:, :_SHOWN_IMAGES]),
        "pixels": column_fit(table.columns[0], found.real[observed], found.synthetic[observed]),
    }


def _cell(value: object) -> str:
    if value is None:
        return "(empty)"
    text = f"{value:.10g}" if isinstance(value, float) else str(value)
    return text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 1] + "…"
