"""What a user may say about training. Every setting has a default that suits the data."""

import re
from datetime import timedelta
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, FiniteFloat, PositiveInt

from densor.schemas.choices import Device as Device
from densor.schemas.choices import Family as Family
from densor.schemas.conditions import Strict

Units = Annotated[int, Field(gt=0, le=256)]


_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION = r"^[0-9]{1,9}(\.[0-9]+)?[smhdw]$"


def _as_tuple(names: object) -> object:
    return (names,) if isinstance(names, str) else names


def _as_duration(value: object) -> object:
    if isinstance(value, timedelta):
        return f"{value.total_seconds():.0f}s"
    words = re.fullmatch(
        r"([0-9.]+) ?(s|sec|second|m|min|minute|h|hour|d|day|w|week)s?", str(value).strip().lower()
    )
    if not words and str(value) != "0":
        raise ValueError("expected a duration such as 7d, 12h or 30m")
    return words[1] + words[2][0] if words else "0s"


class Architecture(Strict):
    """The sizes that, with a family and a layout, fix the shape of every weight."""

    width: int = Field(default=128, gt=0, le=8192)
    depth: int = Field(default=2, gt=0, le=32)
    trunk: int = Field(default=64, gt=0, le=8192)
    components: Units = 10
    knots: int = Field(default=8, ge=0, le=256)
    skip: bool = True
    innovations: bool = False
    orders: int = Field(default=1, gt=0, le=64)
    monotone: tuple[Units, ...] = Field(default=(16, 16), min_length=1, max_length=3)


class Schedule(Strict):
    """How the weights are fitted."""

    steps: PositiveInt = 2000
    batch_size: int = Field(default=512, gt=0, le=65_536)
    learning_rate: FiniteFloat = Field(default=0.01, gt=0)
    weight_decay: FiniteFloat = Field(default=0.1, ge=0)
    sparsity: FiniteFloat = Field(default=0.0, ge=0)
    """Each step moves AdamW's matrices towards zero by this share of the learning rate, like a lasso."""
    optimizer: Literal["muon", "adamw"] = "muon"
    """For square matrices. Muon learns faster; AdamW overfits a wide table of few rows later."""
    dropout: float = Field(default=0.0, ge=0, lt=1)
    complete_share: float = Field(default=0.5, ge=0, le=1)


class Recipe(Strict):
    """Settings that replace the ones sized to the data. Only those that are set count."""

    architecture: Architecture = Architecture()
    schedule: Schedule = Schedule()


class TrainOptions(Strict):
    """The options of `densor train`. Those left unset are inherited when a name is retrained."""

    family: Family = "made"
    seed: int = Field(default=0, ge=0, lt=2**63)
    max_time: FiniteFloat | None = Field(default=None, gt=0)
    ignore: tuple[str, ...] = ()
    types: dict[str, str] = Field(default={})
    normal: dict[str, str] = Field(default={})
    label: str | None = None
    """`COLUMN` or `COLUMN=VALUE`: the rows that are known anomalies."""
    entity: Annotated[tuple[str, ...], BeforeValidator(_as_tuple)] = Field(default=(), max_length=3)
    time: str | None = None
    label_delay: Annotated[str, Field(pattern=_DURATION), BeforeValidator(_as_duration)] | None = None
    timezone: str | None = None
    device: Device = "auto"
    recipe: Recipe = Recipe()

    @property
    def delay_seconds(self) -> float | None:
        return float(self.label_delay[:-1]) * _SECONDS[self.label_delay[-1]] if self.label_delay else None
