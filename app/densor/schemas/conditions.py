"""What a caller may ask of drawn records."""

from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    StrictBool,
    StrictInt,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

MAX_RULES, MAX_TERMS, MAX_FACTORS = 32, 64, 8
MAX_SET_VALUES = 10_000

Value = StrictBool | StrictInt | FiniteFloat | str | None


class Strict(BaseModel):
    """A misspelt key is an error, never a silently ignored wish."""

    model_config = ConfigDict(extra="forbid", frozen=True, validate_by_name=True, serialize_by_alias=True)


class Range(Strict):
    """Values from `min` to `max`, both included. Either end may be left open."""

    min: Value = None
    max: Value = None

    @model_validator(mode="after")
    def _has_an_end(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("a range needs min, max or both")
        return self


class OneOf(Strict):
    """Any of the listed values."""

    values: list[Value] = Field(alias="in", min_length=1, max_length=MAX_SET_VALUES)


def _expecting(forms: str) -> WrapValidator:
    """One message for a union, in place of a complaint from each of its members."""

    def validate(value: object, handler: ValidatorFunctionWrapHandler) -> object:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(f"expected {forms}") from None

    return WrapValidator(validate)


_FORMS = f'a value, {{"min": .., "max": ..}} or {{"in": [up to {MAX_SET_VALUES:,} values]}}'


class Product(Strict):
    """One term of a sum: a weight times some columns."""

    columns: list[str] = Field(default=[], max_length=MAX_FACTORS)
    weight: FiniteFloat = 1.0


Image = list[list[FiniteFloat | list[FiniteFloat | None] | None] | None]
Condition = Value | Range | OneOf
Side = Annotated[
    FiniteFloat
    | str
    | Annotated[dict[str, FiniteFloat], Field(min_length=1)]
    | Annotated[list[Product], Field(min_length=1, max_length=MAX_TERMS)],
    _expecting('a column, a number, weights by column, or a list of {"columns": [..], "weight": ..}'),
]


class Rule(Strict):
    """A comparison between columns, numbers, or sums of columns and of their products.

    Without `weight` it always holds. With one, a record that breaks it is exp(-weight) times as likely.
    """

    left: Side
    op: Literal["<", "<=", "==", "!=", ">=", ">"]
    right: Side
    weight: Annotated[FiniteFloat, Field(ge=0)] | None = None


class Conditions(Strict):
    """Everything that shapes the distribution of a sample."""

    given: dict[str, Annotated[Condition | Image, _expecting(_FORMS)]] = {}
    rules: list[Rule] = Field(default=[], max_length=MAX_RULES)
    restrict: bool = True


class Question(Strict):
    """What to say about each record's conditional distribution."""

    targets: list[str] = []
    quantiles: list[Annotated[float, Field(gt=0, lt=1)]] = Field(default=[0.05, 0.5, 0.95], max_length=199)
    event: dict[str, Annotated[Condition, _expecting(_FORMS)]] = {}

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        if not self.targets and not self.event:
            raise ValueError("name at least one target, or an event")
        return self
