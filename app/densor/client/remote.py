"""A model on a server, with the methods of a local one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeVar
from urllib.parse import unquote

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
    vector_like,
)
from densor.tables.io.writing import to_bytes

_ROWS = 65_536
"""Sliceable a request. Samples are drawn in stretches that divide this, so paging does not change them."""
_CELLS = 1 << 22
"""Cells a request, which keeps a wide table's parts under the server's default limits."""
_SLOW_ROWS = 4096
"""Sliceable a request where each costs a pass per column."""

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
    """An alias is looked up at each call, and one version answers all of a call however it is split."""

    def __init__(self, connection: Connection, model: str | None) -> None:
        self._connection, self._model = connection, model

    def log_prob(self, data: Any) -> Any:
        """The natural logarithm of each record's probability, in the data's own units."""
        return vector_like(self._scores(data, {})["log_prob"].to_numpy(), data, "log_prob")

    def score(self, data: Any, alpha: float = 0.01, explain: bool = False) -> Any:
        """`log_prob`, `p_value`, `risk`, `anomaly`, `unseen` and `missing`; with `explain`, `reasons`."""
        return frame_like(self._scores(data, {"alpha": alpha, "explain": explain}), data)

    def conditional(
        self,
        data: Any,
        targets: Sequence[str] = (),
        quantiles: Sequence[float] = (0.05, 0.5, 0.95),
        event: Mapping[str, Any] | None = None,
    ) -> Any:
        """Each target's distribution given the record's other values."""
        question = {"targets": targets, "quantiles": quantiles, "event": event or {}}

        def ask(part: list[dict[str, Any]], model: str | None) -> httpx.Response:
            return self._post_json("/conditional", {"model": model, "records": part, **question}, JSON)

        records = as_records(data) or from_json(to_polars(data).write_json())
        answers = self._in_parts(records, _SLOW_ROWS, ask)
        results = [result for answer in answers for result in from_json(answer.content)["results"]]
        return frame_like(conditional_frame(results), data)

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

        def ask(part: range, model: str | None) -> httpx.Response:
            page = {"model": model, "n": len(part), "first_row": part.start}
            answer = self._post_json("/sample", request | page, ARROW)
            request["seed"] = int(answer.headers["X-Seed"])
            return answer

        return frame_like(_joined(self._in_parts(range(n), _ROWS, ask)), frame)

    def _scores(self, data: Any, options: dict[str, Any]) -> pl.DataFrame:
        def ask_records(part: list[dict[str, Any]], model: str | None) -> httpx.Response:
            return self._post_json("/log_prob", {"model": model, "records": part, **options}, ARROW)

        def ask_frame(part: pl.DataFrame, model: str | None) -> httpx.Response:
            return self._connection.call(
                "POST",
                "/log_prob",
                content=to_bytes(part, "arrow"),
                params=options | ({"model": model} if model else {}),
                headers={"Content-Type": ARROW, "Accept": ARROW},
            )

        size = _SLOW_ROWS if options.get("explain") else _ROWS
        if records := as_records(data):
            return _joined(self._in_parts(records, size, ask_records))
        frame = to_polars(data)
        return _joined(self._in_parts(frame, min(size, _CELLS // max(1, frame.width)), ask_frame))

    def _post_json(self, path: str, body: Mapping[str, Any], accept: str) -> httpx.Response:
        content = to_json(body, inf_nan_mode="null", fallback=lambda value: value.tolist())  # NumPy values.
        return self._connection.call(
            "POST", path, content=content, headers={"Content-Type": JSON, "Accept": accept}
        )

    def _in_parts(
        self, rows: Sliceable, size: int, ask: Callable[[Sliceable, str | None], httpx.Response]
    ) -> Iterator[httpx.Response]:
        """The answers for `rows` in order. Parts shrink until they fit the server's limits."""
        start, model = 0, self._model
        while True:
            part = rows[start : start + size]
            try:
                with counting_from(start):
                    answer = ask(part, model)
            except TooLargeError:
                if len(part) <= 1:
                    raise
                size = 1 << ((len(part) - 1).bit_length() - 1)
                continue
            yield answer
            if (start := start + size) >= len(rows):
                return
            model = _version_of(answer)


def _version_of(answer: httpx.Response) -> str:
    if answer.headers["Content-Type"].startswith(JSON):
        return "{model}@{version}".format_map(from_json(answer.content))
    return f"{unquote(answer.headers['X-Model'])}@{answer.headers['X-Version']}"


def _joined(answers: Iterator[httpx.Response]) -> pl.DataFrame:
    return pl.concat([pl.read_ipc_stream(answer.content) for answer in answers], how="diagonal_relaxed")
