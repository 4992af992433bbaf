"""The Open Inference Protocol (REST, version 2) with Triton's binary extension, for scoring."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
import polars as pl
from fastapi import APIRouter
from fastapi import Request as RouteRequest

from densor.schemas.api import LogProbRequest
from densor.schemas.cancellation import checkpoint
from densor.schemas.errors import InputError, TooLargeError
from densor.schemas.settings import Settings
from densor.service.http.bodies import JSON_ERRORS, bad_json, holds_at_most
from densor.service.http.endpoint import Endpoint
from densor.service.http.messages import JSON_HEADERS, RequestHead
from densor.service.http.routes import ThisWorker, check_ready, served_in_time
from densor.service.http.tensors import DTYPES, TEXT, InputTensor
from densor.service.runtime.calls.base import Call
from densor.service.runtime.calls.records import LogProbCall
from densor.service.runtime.catalog import RELEASE, Served
from densor.service.runtime.pipeline import too_many_records
from densor.service.runtime.requests import Reply, Request, Reserve

INFER_PATH = re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?/infer")
OUTPUTS = {"log_prob": "FP64", "p_value": "FP64", "risk": "FP64", "anomaly": "BOOL", "probability": "FP64"}

MOST_INPUTS = 10_000
"""Several times the columns that a model may have."""

QUICK_BYTES = 8 << 10
"""Each input takes some 20 us to become a column, so only a small body is read on the event loop."""


class _OutputParameters(msgspec.Struct):
    binary_data: bool | None = None


class _WantedOutput(msgspec.Struct):
    name: str
    parameters: _OutputParameters | None = None


class _Parameters(msgspec.Struct):
    alpha: float = LogProbRequest.model_fields["alpha"].default
    binary_data_output: bool = False


class _Inference(msgspec.Struct):
    inputs: list[InputTensor]
    id: str | None = None
    parameters: _Parameters | None = None
    outputs: list[_WantedOutput] | None = None


_decode = msgspec.json.Decoder(_Inference).decode


class InferenceEndpoint(Endpoint):
    route = "/v2/models/{model}/infer"

    def __init__(self, head: RequestHead, caller: bytes, settings: Settings, path: re.Match[str]) -> None:
        super().__init__(head, caller, settings)
        self._model = _reference(*path.groups())

    def _request(self, body: bytes, identity: bytes, reserve: Reserve) -> Request:
        length = self.head.json_length or b"%d" % len(body)
        if not (length.isdigit() and len(length) < 12 and int(length) <= len(body)):
            raise InputError("Inference-Header-Content-Length must be a length within the body")
        asked = _read_header(body[: int(length)], is_quick=len(body) <= QUICK_BYTES)
        frame = self._frame(
            asked.inputs, memoryview(body)[int(length) :], lambda size: reserve(2 * len(body) + size)
        )
        parameters = asked.parameters or _Parameters()
        writer = TensorWriter(asked.id, asked.outputs or [], parameters.binary_data_output)
        size = len(body) + int(frame.estimated_size())
        return Request(_scoring(self._model, parameters.alpha), frame, writer, size, identity)

    def _frame(self, inputs: list[InputTensor], binary: memoryview, reserve: Reserve) -> pl.DataFrame:
        columns: dict[str, pl.Series] = {}
        size = 0
        for tensor in inputs:
            checkpoint()
            try:
                if (rows := tensor.dimensions()[0]) > self.settings.max_records:
                    raise too_many_records(self.settings.max_records)
                if tensor.name in columns or rows != len(next(iter(columns.values()), range(rows))):
                    raise InputError("each input needs a name of its own, and as many rows as the others")
                length = tensor.parameters.binary_data_size if tensor.parameters else None
                columns[tensor.name] = column = tensor.column(None if length is None else binary[:length])
            except InputError as error:
                raise type(error)(error.msg, ("inputs", tensor.name), error.type) from None
            except JSON_ERRORS as error:
                raise bad_json(error, b"", ("inputs", tensor.name)) from None
            binary, size = binary[length or 0 :], size + int(column.estimated_size())
            reserve(size)
        if not columns or len(binary):
            raise InputError("there must be an input, and no binary data besides the inputs'", ("inputs",))
        return pl.DataFrame(columns)


def _read_header(text: bytes, is_quick: bool) -> _Inference:
    try:
        if not is_quick:
            checkpoint(math.inf)
            if not holds_at_most(text, ["inputs", "outputs"], MOST_INPUTS):
                raise TooLargeError(
                    f"a request may have {MOST_INPUTS:,} inputs and outputs", type="too_large"
                )
        return _decode(text)
    except JSON_ERRORS as error:
        raise bad_json(error, text) from None


@lru_cache(256)
def _scoring(model: str, alpha: float) -> LogProbCall:
    return LogProbCall(LogProbRequest(model=model, alpha=alpha, records=[]), as_frame=False)


class TensorWriter:
    takes_frames = False

    def __init__(self, id: str | None, wanted: list[_WantedOutput], all_binary: bool) -> None:
        self._id, self._all_binary = id, all_binary
        self._is_binary = {}
        for output in wanted:
            own = output.parameters and output.parameters.binary_data
            self._is_binary[output.name] = all_binary if own is None else own

    def part(self, rows: list[Any]) -> tuple[dict[str, list[Any]], int]:
        return {name: [getattr(row, name) for row in rows] for name in OUTPUTS}, 24 * len(OUTPUTS) * len(rows)

    def whole(self, served: Served, call: Call[Any], parts: list[Any], facts: Mapping[str, Any]) -> Reply:
        known, outputs, binary = _outputs(served), [], []
        for name, is_binary in (self._is_binary or dict.fromkeys(known, self._all_binary)).items():
            if name not in known:
                raise InputError(f"the outputs are {', '.join(known)}", ("outputs", name))
            values = [value for part in parts for value in part[name]]
            output: dict[str, Any] = {"name": name, "datatype": known[name], "shape": [len(values)]}
            if is_binary:
                binary.append(np.array(values, DTYPES[known[name]]).tobytes())
            outputs.append(
                output
                | ({"parameters": {"binary_data_size": len(binary[-1])}} if is_binary else {"data": values})
            )
        answer = {"model_name": served.stored.name, "model_version": str(served.stored.version)}
        optional = {"id": self._id, "parameters": {name: ", ".join(fact) for name, fact in facts.items()}}
        text = msgspec.json.encode(answer | {k: v for k, v in optional.items() if v} | {"outputs": outputs})
        if not binary:
            return Reply([text], JSON_HEADERS)
        length = b"inference-header-content-length", b"%d" % len(text)
        return Reply([b"".join([text, *binary])], ((b"content-type", b"application/octet-stream"), length))


def _reference(name: str, version: str | None) -> str:
    return f"{name}@{version}" if version else name


def _outputs(served: Served) -> dict[str, str]:
    return {name: kind for name, kind in OUTPUTS.items() if name != "probability" or served.has_probability}


def _input(column: Mapping[str, Any]) -> dict[str, Any]:
    """Whole numbers are listed as floats too, since only those can be empty."""
    is_number = isinstance(column.get("min"), int | float)
    datatype = "FP64" if is_number else TEXT
    return {"name": column["name"], "datatype": datatype, "shape": [-1, *column.get("shape", ())]}


router = APIRouter(prefix="/v2", include_in_schema=False)


@router.get("")
async def server_metadata() -> dict[str, Any]:
    return {"name": "densor", "version": RELEASE, "extensions": ["binary_tensor_data"]}


@router.get("/health/live")
async def server_is_live() -> dict[str, Any]:
    return {"live": True}


@router.get("/health/ready")
async def server_is_ready(worker: ThisWorker) -> dict[str, Any]:
    check_ready(worker)
    return {"ready": True}


@router.get("/models/{name}")
@router.get("/models/{name}/versions/{version}")
async def model_metadata(worker: ThisWorker, name: str, request: RouteRequest) -> dict[str, Any]:
    served = await served_in_time(worker, _reference(name, request.path_params.get("version")))
    listing = await worker.catalog.registry.listing(served.stored.name)
    return {
        "name": served.stored.name,
        "versions": list(map(str, listing.versions)),
        "platform": "densor",
        "inputs": list(
            map(_input, [*served.description, *({"name": name} for name in served.model.table.entities)])
        ),
        "outputs": [{"name": n, "datatype": kind, "shape": [-1]} for n, kind in _outputs(served).items()],
    }


@router.get("/models/{name}/ready")
@router.get("/models/{name}/versions/{version}/ready")
async def model_is_ready(worker: ThisWorker, name: str, request: RouteRequest) -> dict[str, Any]:
    await served_in_time(worker, _reference(name, request.path_params.get("version")))
    return {"name": name, "ready": True}
