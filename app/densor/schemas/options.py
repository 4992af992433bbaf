"""What a user may say about training. Every setting has a default that suits the data."""

from typing import Annotated, Literal

from pydantic import Field, FiniteFloat, PositiveInt

from densor.schemas.choices import Device as Device
from densor.schemas.choices import Family as Family
from densor.schemas.conditions import Strict

Units = Annotated[int, Field(gt=0, le=256)]


class Architecture(Strict):
    """The sizes that, with a family and a layout, fix the shape of every weight."""

    width: int = Field(default=128, gt=0, le=8192)
    depth: int = Field(default=2, gt=0, le=32)
    trunk: int = Field(default=64, gt=0, le=8192)
    components: Units = 10
    knots: int = Field(default=8, ge=0, le=256)
    skip: bool = True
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
    timezone: str | None = None
    device: Device = "auto"
    recipe: Recipe = Recipe()
