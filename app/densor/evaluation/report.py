"""`densor.evaluate`: whether to trust a model, and the figures that say so."""

from dataclasses import dataclass, field
from typing import Any

from densor.evaluation import page
from densor.evaluation.findings import Verdict
from densor.evaluation.measure import Evaluation, measure
from densor.evaluation.verdicts import scoring_verdict, synthetic_verdict
from densor.model import Model


@dataclass(frozen=True)
class Report:
    scoring: Verdict
    synthetic: Verdict
    figures: Evaluation = field(repr=False)

    def __str__(self) -> str:
        return f"{self.scoring}\n{self.synthetic}"

    def html(self, model_name: str = "the model", data_name: str = "the data") -> str:
        """It holds the data's most unusual rows."""
        return page.render(self.figures, (self.scoring, self.synthetic), model_name, data_name)


def evaluate(model: Model, data: Any, label: str | None = None, seed: int = 0, history: Any = None) -> Report:
    """Measures a model on rows it has not seen. `label` is `COLUMN` or `COLUMN=VALUE`.

    For a model of events, `history` holds what came before these rows.
    """
    figures = measure(model, data, label, seed, history)
    return Report(scoring_verdict(figures), synthetic_verdict(figures), figures)
