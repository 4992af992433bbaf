"""Requests and answers of the HTTP API. They validate requests and make the OpenAPI document."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, Field

from densor.schemas.conditions import Conditions, Question, Strict

JSON = "application/json"
CSV = "text/csv"
ARROW = "application/vnd.apache.arrow.stream"
PARQUET = "application/vnd.apache.parquet"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"

Record = dict[str, Any]
Records = Annotated[list[Record], Field(description="An omitted key is unobserved; null is an empty cell.")]
Alpha = Annotated[float, Field(gt=0, lt=1, description="A p-value up to this is an anomaly.")]


class ModelRequest(Strict):
    """A call on one model."""

    model: str | None = Field(default=None, description="`name`, `name@3` or `name@alias`.")


class RecordsRequest(ModelRequest):
    """A call on records. They may also come as a table, with the other fields in the query."""

    records: Records


class QuestionRequest(RecordsRequest):
    """A question about records. With a model of events, each is judged against its history."""

    history: list[Record] | None = Field(default=None, description="In place of the remembered events.")


class ScoreOptions(Strict):
    """What scoring takes besides records."""

    alpha: Alpha = 0.01
    explain: bool = Field(default=False, description="Add the columns that make each record unusual.")


class LogProbRequest(ScoreOptions, QuestionRequest):
    """Records to score."""

    monitor: bool = Field(default=True, description="Count them in the drift report. Not for trials.")
    remember: bool = Field(default=False, description="Also add them to a model of events' history.")


class UnusualRequest(QuestionRequest):
    """Records to pick the most unusual from."""

    alpha: Alpha = 0.01
    top: int = Field(default=20, ge=1, le=1000, description="How many records to return.")


class ConditionalRequest(Question, QuestionRequest):
    """Records, and what to say about each one's targets given its other values."""


class ImputeRequest(QuestionRequest):
    """Records whose empty cells are to be filled."""

    seed: int | None = Field(
        default=None, ge=0, lt=2**63, description="Draws values in place of typical ones."
    )
    first_row: int = Field(
        default=0, ge=0, lt=2**48, description="Continues a longer table with the same seed."
    )


class ForgetRequest(ModelRequest):
    """Whose events to erase."""

    entity: dict[str, str | int | float] = Field(
        min_length=1, max_length=1, description="A column and its value."
    )


class SampleRequest(Conditions, ModelRequest):
    """How many records to draw, and under which conditions."""

    n: int = Field(default=1, ge=1, strict=True)
    seed: int | None = Field(default=None, ge=0, lt=2**63, strict=True)
    first_row: int = Field(
        default=0,
        ge=0,
        lt=2**48,
        strict=True,
        description="Continues a longer sample with the same seed, from a multiple of 8192 rows.",
    )


class Answer(BaseModel):
    """Every answer names the version that made it."""

    model: str
    version: int


class TableAnswer(Answer):
    """An answer to records that may have come as a table."""

    extra_columns: list[str] | None = Field(
        default=None, description="The table's columns that the model does not know. They played no part."
    )


class Reason(BaseModel):
    """A change of one value that would make the record less unusual."""

    column: str
    value: Any
    expected: Any
    surprise: float = Field(description="By how many nats the change would lower the risk.")
    text: str | None = Field(default=None, description="The same in a sentence.")


class Score(BaseModel):
    """How likely and how unusual one record is."""

    log_prob: float
    p_value: float
    risk: float
    anomaly: bool
    probability: float | None = Field(default=None, description="Only from a model trained with labels.")
    unseen: list[str]
    missing: list[str]
    exact: bool
    effective_sample_size: float | None = None
    reasons: list[Reason] | None = None


class LogProbAnswer(TableAnswer):
    """One score for each record, in order."""

    results: list[Score]


class UnusualRecord(Score):
    """A record as it was read, with its place in the request, counted from 0."""

    row: int
    record: Record
    look_alikes: int = Field(description="How many less unusual rows look like it, and are not listed.")
    look_alike_rows: list[int] = Field(description="Their places, most unusual first.")


class UnusualAnswer(TableAnswer):
    """The records with the highest risk, highest first, and how many of all the rows are anomalies."""

    rows: int
    anomalies: int
    unseen: dict[str, int] = Field(description="By column, how many of all the rows have an unseen value.")
    results: list[UnusualRecord]


class RecordsAnswer(TableAnswer):
    """The rows that were sent, in order."""

    records: list[Record]


class RememberedAnswer(TableAnswer):
    """How many of the records had a time and an entity, and so are now history."""

    remembered: int


class ForgottenAnswer(Answer):
    """How many events were erased."""

    forgotten: int


class PastEvent(BaseModel):
    """What history keeps of a record."""

    time: Any
    values: Record
    anomaly: bool


class HistoryAnswer(TableAnswer):
    """For each record and each of its entities, the remembered events, oldest first."""

    results: list[dict[str, list[PastEvent]]]


class Distribution(BaseModel):
    """A category has `probabilities`; a number or time has `mean`, `quantiles` and, given a value, `cdf`."""

    probabilities: dict[str, float] | None = None
    mean: Any = None
    quantiles: dict[str, Any] | None = None
    cdf: float | None = None
    null: float


class Conditional(BaseModel):
    """One record's targets given its other values."""

    targets: dict[str, Distribution]
    log_prob: float | None = None
    probability: float | None = None
    exact: bool
    effective_sample_size: float | None = None


class SampledAnswer(Answer):
    """An answer that may rest on importance sampling."""

    exact: bool
    effective_sample_size: float | None = None


class ConditionalAnswer(SampledAnswer):
    """One result for each record, in order."""

    results: list[Conditional]


class SampleAnswer(SampledAnswer):
    """Drawn records, and the seed that draws them again."""

    seed: int
    records: list[Record]


class ModelListing(BaseModel):
    """A name in the registry."""

    name: str
    versions: list[int]
    aliases: dict[str, int]


class ModelsAnswer(BaseModel):
    """What the registry holds, and the model that answers a request which names none."""

    models: list[ModelListing]
    default: str | None


class EventsAnswer(BaseModel):
    """The columns that give an event's entities, its time and, if labels count in history, its label."""

    entities: list[str]
    time: str
    label: str | None


class ModelAnswer(Answer, ModelListing):
    """One version in detail."""

    family: str
    created: datetime
    rows: int
    label: str | None = Field(
        description="The known anomalies that it learned from, as `--label` named them."
    )
    columns: list[dict[str, Any]]
    left_out: list[dict[str, Any]]
    relations: list[dict[str, Any]] = Field(description="What holds between columns, and how often.")
    events: EventsAnswer | None
    example: Record
    metrics: dict[str, float]


class Status(BaseModel):
    """The answer of a health check."""

    status: str


class Problem(BaseModel):
    """What is wrong, and where."""

    loc: list[str | int]
    msg: str
    type: str


class ErrorAnswer(BaseModel):
    """The body of every refusal."""

    detail: list[Problem]
