"""What a user may say about training. Every setting has a default that suits the data."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from densor.schemas.choices import Device as Device
from densor.schemas.choices import Family as Family
from densor.schemas.conditions import Strict


class Architecture(Strict):
    """The sizes that, with a family and a layout, fix the shape of every weight."""

    width: PositiveInt = 128
    depth: PositiveInt = 2
    trunk: PositiveInt = 64
    components: PositiveInt = 10
    knots: int = Field(default=8, ge=0)
    skip: bool = True
    orders: PositiveInt = 1
    monotone: tuple[PositiveInt, ...] = (16, 16)


class Schedule(Strict):
    """How the weights are fitted."""

    steps: PositiveInt = 2000
    batch_size: PositiveInt = 512
    learning_rate: PositiveFloat = 0.01
    weight_decay: NonNegativeFloat = 0.1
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
    max_time: PositiveFloat | None = None
    ignore: tuple[str, ...] = ()
    types: dict[str, str] = {}
    normal: dict[str, str] = {}
    timezone: str | None = None
    device: Device = "auto"
    recipe: Recipe = Recipe()
