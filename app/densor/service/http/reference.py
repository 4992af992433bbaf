"""The calls in the OpenAPI document. They do not pass through FastAPI, so they are described from `CALLS`."""

import copy
from collections.abc import Iterable
from typing import Any

from pydantic.json_schema import JsonSchemaMode, models_json_schema

from densor.schemas import api
from densor.service.http.media import MEDIA_TYPES, READ
from densor.service.runtime.calls import CALLS
from densor.service.runtime.calls.base import Call
from densor.service.runtime.catalog import Served

OpenApi = dict[str, Any]

_MEANINGS = {
    401: "No valid key",
    404: "No such model",
    413: "Too large",
    422: "Bad content",
    429: "The queue is full; see Retry-After",
    500: "A fault in the server; its log has the request ID",
    503: "Not ready, the version is damaged, or history is out of reach",
    504: "The deadline passed",
}
_BINARY = {"schema": {"type": "string", "format": "binary"}}
_MODE: JsonSchemaMode = "validation"
_REFERENCE = "#/components/schemas/{model}"


def refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": api.ErrorAnswer, "description": _MEANINGS[status]} for status in statuses}


def with_calls(routes: OpenApi) -> OpenApi:
    """FastAPI's document, with the calls ahead of its own routes."""
    types = [
        type
        for calls in CALLS.values()
        for call in calls.values()
        for type in (call.options_type, call.answer_type)
    ]
    schemas = models_json_schema([(type, _MODE) for type in types], ref_template=_REFERENCE)[1]["$defs"]
    security = {key: value for key, value in routes["paths"]["/models"]["get"].items() if key == "security"}
    paths = {
        path: {
            method.lower(): _operation(path, method, call, schemas) | security
            for method, call in calls.items()
        }
        for path, calls in CALLS.items()
    }
    components = routes["components"] | {"schemas": routes["components"]["schemas"] | schemas}
    # Relative to the document, so that it holds behind a proxy's path prefix.
    return routes | {"servers": [{"url": "./"}], "paths": paths | routes["paths"], "components": components}


def with_examples(document: OpenApi, default: Served, others: Iterable[Served]) -> OpenApi:
    """With requests that these versions answer, and without the calls that none does. They reveal columns."""
    document, name = copy.deepcopy(document), default.stored.name
    of_events = next((served for served in (default, *others) if served.history), None)
    for path, calls in CALLS.items():
        for method, call in calls.items():
            if (served := of_events if call.needs_events else default) is None:
                document["paths"].pop(path, None)
                continue
            body = document["paths"][path][method.lower()]["requestBody"]["content"][api.JSON]
            body["example"] = {"model": served.stored.name, **call.example(served.model)}
    for methods in document["paths"].values():
        for parameter in methods.get("get", {}).get("parameters", ()):
            parameter["example"] = name
    return document


def _operation(path: str, method: str, call: type[Call[Any]], schemas: OpenApi) -> OpenApi:
    fields = dict(schemas[call.options_type.__name__]["properties"])
    fields.pop("history", None)
    # With a table as the body, the other fields go in the query, which holds no list or object.
    takes_tables = fields.pop("records", None) and not any(
        f.get("type") in ("array", "object") for f in fields.values()
    )
    tables_in = {media.decode(): _BINARY for media, format in READ.items() if format and takes_tables}
    tables_out = {media.decode(): _BINARY for media in MEDIA_TYPES.values() if call.gives_frames}
    answers = {"200": {"description": "The answer", "content": _json(call.answer_type) | tables_out}}
    errors = {
        str(status): {"description": text, "content": _json(api.ErrorAnswer)}
        for status, text in _MEANINGS.items()
    }
    return {
        "tags": ["calls"],
        "operationId": path[1:] if method == "POST" else f"{method.lower()}_{path[1:]}",
        "summary": call.__doc__,
        "parameters": [{"name": n, "in": "query", "schema": f} for n, f in fields.items() if takes_tables],
        "requestBody": {"required": True, "content": _json(call.options_type) | tables_in},
        "responses": answers | errors,
    }


def _json(model: type) -> OpenApi:
    return {api.JSON: {"schema": {"$ref": _REFERENCE.format(model=model.__name__)}}}
