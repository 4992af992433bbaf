"""What a model says about itself."""

from typing import Any

from pydantic import BaseModel, field_serializer

from densor.schemas.options import Architecture, Family, TrainOptions


class CurvePoint(BaseModel):
    """Mean log-likelihood per row, in the data's units, after so many steps."""

    step: int
    seconds: float
    train: float
    valid: float


class Card(BaseModel):
    """A model's settings and training results. It holds no training row: the example is drawn."""

    family: Family
    options: TrainOptions
    architecture: Architecture
    rows: int
    metrics: dict[str, float] = {}
    """`log_likelihood` (held out, per row), `train_seconds`, `parameters`, `nearer_training` and others."""
    curve: list[CurvePoint] = []
    example: dict[str, Any] = {}

    @field_serializer("options")
    def _only_what_was_set(self, options: TrainOptions) -> dict[str, Any]:
        """Retraining inherits these, and must size the rest to the new data."""
        return options.model_dump(mode="json", exclude_unset=True)
