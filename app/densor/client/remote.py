"""A model on a server, with the methods of a local one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, Self, TypeVar
from urllib.parse import quote, unquote

import httpx
import polars as pl
from pydantic_core import from_json, to_json

from densor.client.connection import Connection
from densor.schemas.api import ARROW, JSON, ModelListing, ModelsAnswer
from densor.schemas.errors import TooLargeError
from densor.tables.io.frames import (
    FrameKind,
    as_records,
    conditional_frame,
    counting_from,
    frame_like,
    to_polars,
    updated_like,
    vector_like,
)
from densor.tables.io.writing import to_bytes

_ROWS = 65_536
"""Rows in a request. Samples are drawn in stretches that divide this, so paging does not change them."""
_CELLS = 1 << 22
"""Cells in a request, which keeps a wide table's parts under the server's default limits."""
_SLOW_ROWS = 4096
"""Rows in a request where each costs a pass per column."""

Sliceable = TypeVar("Sliceable", pl.DataFrame, list[dict[str, Any]], range)


class Client:
    """A connection to `densor serve`. `timeout` also bounds the wait for a busy server."""

    def __init__(
        self, url: str = "http://127.0.0.1:8000", api_key: str | None = None, timeout: float = 120
    ) -> None:
        self._connection = Connection(url, api_key, timeout)

    def model(self, model: str | None = None) -> "RemoteModel":
        """`name`, `name@3` or `name@alias`; None means the server's default."""
        return RemoteModel(self._connection, model)

    def models(self) -> list[ModelListing]:
        return ModelsAnswer.model_validate_json(self._connection.call("GET", "/models").content).models

    def close(self) -> None:
        self._connection.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class RemoteModel:
    """An alias is looked up at each call, and one version answers all of a call however it is split.

    A model of events uses the history that the server remembers, unless a call brings its own.
    """

    def __init__(self, connection: Connection, model: str | None) -> None:
        self._connection, self._model = connection, model

    def log_prob(self, data: Any, history: Any = None) -> Any:
        """The natural logarithm of each record's probability, in the data's own units."""
        scores = _joined(self._about("/log_prob", data, {}, history, _ROWS, ARROW))
        return vector_like(scores["log_prob"].to_numpy(), data, "log_prob")

    def score(
        self,
        data: Any,
        alpha: float = 0.01,
        explain: bool = False,
        history: Any = None,
        remember: bool = False,
    ) -> Any:
        """A row for each record, with the fields of /log_prob as columns."""
        options = {"alpha": alpha, "explain": explain, "remember": remember}
        answers = self._about("/log_prob", data, options, history, _SLOW_ROWS if explain else _ROWS, ARROW)
        return frame_like(_joined(answers), data)

    def conditional(
        self,
        data: Any,
        targets: Sequence[str] = (),
        quantiles: Sequence[float] = (0.05, 0.5, 0.95),
        event: Mapping[str, Any] | None = None,
        history: Any = None,
    ) -> Any:
        """Each target's distribution given the record's other values."""
        question = {"targets": targets, "quantiles": quantiles, "event": event or {}}
        answers = self._about("/conditional", _records(data), question, history, _SLOW_ROWS, JSON)
        results = [result for answer in answers for result in from_json(answer.content)["results"]]
        return frame_like(conditional_frame(results), data)

    def impute(self, data: Any, seed: int | None = None, history: Any = None) -> Any:
        """The data with its empty cells filled: by the likeliest label or the median, or by seeded draws."""
        options = {} if seed is None else {"seed": seed, "first_row": 0}
        if as_records(data) is not None:
            answers = self._about("/impute", data, options, history, _SLOW_ROWS, JSON)
            filled = [record for answer in answers for record in from_json(answer.content)["records"]]
            return filled[0] if isinstance(data, dict) else filled
        frame = to_polars(data)
        return updated_like(
            data, frame, _joined(self._about("/impute", frame, options, history, _SLOW_ROWS, ARROW))
        )

    def remember(self, data: Any) -> int:
        """Adds events to the server's history, and counts those that it kept."""
        answers = self._about("/events", data, {}, None, _SLOW_ROWS, JSON)
        return sum(from_json(answer.content)["remembered"] for answer in answers)

    def forget(self, column: str, value: object) -> int:
        """Erases one entity's events, and counts them."""
        body = {"model": self._model, "entity": {column: value}}
        return int(from_json(self._send_json("DELETE", "/events", body, JSON).content)["forgotten"])

    def sample(
        self,
        n: int,
        seed: int | None = None,
        given: Mapping[str, Any] | None = None,
        rules: Sequence[Mapping[str, Any]] = (),
        restrict: bool = True,
        frame: FrameKind = "polars",
    ) -> Any:
        """`n` synthetic records, for any `n`."""
        request = {"seed": seed, "given": given or {}, "rules": rules, "restrict": restrict}

        def ask(part: range, start: int, model: str | None) -> httpx.Response:
            page = {"model": model, "n": len(part), "first_row": start}
            answer = self._send_json("POST", "/sample", request | page, ARROW)
            request["seed"] = int(answer.headers["X-Seed"])
            return answer

        return frame_like(_joined(self._in_parts(range(n), _ROWS, ask)), frame)

    def _about(
        self, path: str, data: Any, options: dict[str, Any], history: Any, size: int, accept: str
    ) -> Iterator[httpx.Response]:
        """A frame travels as Arrow, unless a history has to go with it."""

        def ask(part: Any, start: int, model: str | None) -> httpx.Response:
            fields = options | ({"first_row": start} if "first_row" in options else {})
            fields |= {"model": model} if model else {}
            if isinstance(part, list):
                return self._send_json("POST", path, fields | {"records": part}, accept)
            headers = {"Content-Type": ARROW, "Accept": accept}
            return self._connection.call(
                "POST", path, content=to_bytes(part, "arrow"), params=fields, headers=headers
            )

        if history is not None:
            options, data = options | {"history": _records(history)}, _records(data)
        rows: Any = as_records(data) or to_polars(data)
        size = size if isinstance(rows, list) else min(size, _CELLS // max(1, rows.width))
        return self._in_parts(rows, size, ask, are_related=path != "/events")

    def _send_json(self, method: str, path: str, body: Mapping[str, Any], accept: str) -> httpx.Response:
        content = to_json(body, inf_nan_mode="null", fallback=lambda value: value.tolist())  # NumPy values.
        return self._connection.call(
            method, path, content=content, headers={"Content-Type": JSON, "Accept": accept}
        )

    def _in_parts(
        self,
        rows: Sliceable,
        size: int,
        ask: Callable[[Sliceable, int, str | None], httpx.Response],
        are_related: bool = False,
    ) -> Iterator[httpx.Response]:
        """The answers for `rows` in order. Parts shrink until they fit the server's limits."""
        start, model, is_of_events = 0, self._model, cache(lambda: are_related and self._is_of_events())
        while True:
            # Events are each other's history, so they must all go in one request.
            size = len(rows) if size < len(rows) and is_of_events() else size
            part = rows[start : start + size]
            try:
                with counting_from(start):
                    answer = ask(part, start, model)
            except TooLargeError:
                if len(part) <= 1 or is_of_events():
                    raise
                size = 1 << ((len(part) - 1).bit_length() - 1)
                continue
            yield answer
            if (start := start + size) >= len(rows):
                return
            model = _version_of(answer)

    def _is_of_events(self) -> bool:
        model = self._model or from_json(self._connection.call("GET", "/models").content)["default"]
        return bool(
            model
            and from_json(self._connection.call("GET", f"/models/{quote(model, safe='@')}").content)["events"]
        )


def _records(data: Any) -> list[dict[str, Any]]:
    return as_records(data) or list(from_json(to_polars(data).write_json()))


def _version_of(answer: httpx.Response) -> str:
    if answer.headers["Content-Type"].startswith(JSON):
        return "{model}@{version}".format_map(from_json(answer.content))
    return f"{unquote(answer.headers['X-Model'])}@{answer.headers['X-Version']}"


def _joined(answers: Iterator[httpx.Response]) -> pl.DataFrame:
    return pl.concat([pl.read_ipc_stream(answer.content) for answer in answers], how="diagonal_relaxed")
