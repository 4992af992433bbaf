"""Describes the calls in the OpenAPI document. The gateway answers them, so these functions never run."""

from typing import Any

from fastapi import APIRouter

from densor.schemas import api

Responses = dict[int | str, dict[str, Any]]

_MEANINGS = {
    401: "No valid key",
    404: "No such model",
    413: "Too large",
    422: "Bad content",
    429: "The queue is full; see Retry-After",
    503: "Not ready, or the version is damaged",
    504: "The deadline passed",
}
_TABLES = {
    media: {"schema": {"type": "string", "format": "binary"}} for media in (api.CSV, api.PARQUET, api.ARROW)
}


def refusals(*statuses: int) -> Responses:
    return {status: {"model": api.ErrorAnswer, "description": _MEANINGS[status]} for status in statuses}


def _takes_tables(request: type[api.RecordsRequest]) -> dict[str, Any]:
    fields = request.model_json_schema()["properties"]
    parameters = [
        {"name": name, "in": "query", "schema": fields[name]} for name in fields if name != "records"
    ]
    return {"parameters": parameters, "requestBody": {"content": _TABLES}}


_GIVES_TABLES: Responses = {200: {"content": _TABLES}}

router = APIRouter(tags=["calls"], responses=refusals(*_MEANINGS))


@router.post(
    "/log_prob",
    response_model=api.LogProbAnswer,
    responses=_GIVES_TABLES,
    openapi_extra=_takes_tables(api.LogProbRequest),
)
def log_prob(request: api.LogProbRequest) -> None:
    """How likely and how unusual each record is."""


@router.post("/unusual", response_model=api.UnusualAnswer, openapi_extra=_takes_tables(api.UnusualRequest))
def unusual(request: api.UnusualRequest) -> None:
    """The most unusual of the records, with their reasons."""


@router.post("/conditional", response_model=api.ConditionalAnswer)
def conditional(request: api.ConditionalRequest) -> None:
    """The distribution of each record's targets, given its other values."""


@router.post("/sample", response_model=api.SampleAnswer, responses=_GIVES_TABLES)
def sample(request: api.SampleRequest) -> None:
    """New records, under conditions and rules."""
