"""The calls that take a body. Each cuts its request into jobs for the batcher and joins their results."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

import msgspec
import polars as pl

from densor.queries.sample import new_seed, split
from densor.schemas.api import (
    ConditionalRequest,
    LogProbRequest,
    ModelRequest,
    SampleRequest,
    UnusualRequest,
)
from densor.schemas.conditions import Conditions, Question
from densor.schemas.errors import InputError
from densor.service.batcher import SMALL_ROWS, Batcher, Work
from densor.service.bodies import Rows, decode_records
from densor.service.catalog import Served
from densor.service.media import MEDIA_TYPES
from densor.service.messages import JSON_HEADERS, Headers, Reply
from densor.service.works import Conditioning, Parsed, Piece, Sampling, Scoring, Share, encode
from densor.tables.io.formats import Format


class Asked(NamedTuple):
    """What every call has, besides its own options."""

    batcher: Batcher
    served: Served
    rows: Rows
    format: Format | None
    """The table format that the caller accepts, or None for JSON."""


async def log_prob(options: LogProbRequest, asked: Asked) -> Reply:
    work = Scoring(asked.served, options.alpha, options.explain, as_frame=asked.format is not None)
    shares = await _in_slices(asked.batcher, work, await _piece(asked))
    scored = b"".join([share.scored for share in shares])
    if asked.format:
        return await _table_reply(asked.served, shares, asked.format, scored=scored)
    return json_reply(asked.served, scored, results=[share.rows for share in shares])


async def unusual(options: UnusualRequest, asked: Asked) -> Reply:
    """Scores every record, and explains only the few that it returns."""
    batcher, served, rows, _ = asked
    whole = await _piece(asked)
    shares = await _in_slices(batcher, Scoring(served, options.alpha, explain=False, as_frame=True), whole)
    scores = pl.concat([share.rows for share in shares], how="diagonal").with_row_index("row")
    places = scores.sort("risk", descending=True, maintain_order=True)["row"][: options.top].to_list()
    picked = [whole[place] for place in places] if isinstance(whole, list) else whole[places]
    shares = await _in_slices(batcher, Scoring(served, options.alpha, explain=True, as_frame=False), picked)
    explained = msgspec.json.decode(encode([share.rows for share in shares]))
    table = served.model.table
    sent = decode_records(rows) if isinstance(rows, list) else rows
    cells = whole.cells if isinstance(whole, Parsed) else await asyncio.to_thread(table.parse, sent)
    raw = [sent[place] for place in places] if isinstance(sent, list) else sent[places].to_dicts()
    records = table.as_read(cells[:, places], raw)
    results = [
        score | {"row": place, "record": record}
        for score, place, record in zip(explained, places, records, strict=True)
    ]
    return json_reply(served, rows=len(rows), anomalies=scores["anomaly"].sum(), results=results)


async def conditional(options: ConditionalRequest, asked: Asked) -> Reply:
    work = Conditioning(asked.served, options.model_dump_json(include=set(Question.model_fields)))
    shares = await _in_slices(asked.batcher, work, await _piece(asked))
    return json_reply(asked.served, b"", **_quality(shares, min), results=[share.rows for share in shares])


async def sample(options: SampleRequest, asked: Asked) -> Reply:
    seed = new_seed() if options.seed is None else options.seed
    conditions = options.model_dump_json(include=set(Conditions.model_fields))
    work: Work[Any, Any] = Sampling(asked.served, conditions, as_frame=asked.format is not None)
    large = options.n > SMALL_ROWS
    parts = [part._replace(first_row=options.first_row + part.first_row) for part in split(options.n, seed)]
    shares = [await asked.batcher.submit(work, part, part.n, large) for part in parts]
    facts = {"seed": seed, **_quality(shares, sum)}
    if asked.format:
        return await _table_reply(asked.served, shares, asked.format, _as_headers(facts))
    return json_reply(asked.served, b"", **facts, records=[share.rows for share in shares])


class Call(NamedTuple):
    options: type[ModelRequest]
    answer: Callable[[Any, Asked], Awaitable[Reply]]


CALLS = {
    "/log_prob": Call(LogProbRequest, log_prob),
    "/unusual": Call(UnusualRequest, unusual),
    "/conditional": Call(ConditionalRequest, conditional),
    "/sample": Call(SampleRequest, sample),
}


async def _piece(asked: Asked) -> Piece:
    """A table is parsed whole, since only a whole column shows its decimal mark or its order of dates."""
    if isinstance(asked.rows, list):
        return asked.rows
    return Parsed(asked.rows, await asyncio.to_thread(asked.served.model.table.parse, asked.rows))


async def _in_slices(batcher: Batcher, work: Work[Piece, Share], rows: Piece) -> list[Share]:
    """A large request waits in line anew for each slice, so others get between."""
    if len(rows) <= SMALL_ROWS:
        return [await batcher.submit(work, rows, len(rows), large=False)]
    shares, start = [], 0
    while len(piece := rows[start : start + batcher.slice_rows(work)]):
        try:
            shares.append(await batcher.submit(work, piece, len(piece), large=True))
        except InputError as error:
            raise _shifted(error, start) from None
        start += len(piece)
    return shares


def _shifted(error: InputError, start: int) -> InputError:
    match error.loc:
        case ("records", int(row), *rest):
            return type(error)(error.msg, ("records", start + row, *rest), error.type)
    return error


def _quality(shares: Sequence[Share], combine: Callable[[list[float]], float]) -> dict[str, object]:
    sizes = [share.effective_sample_size for share in shares if share.effective_sample_size is not None]
    return {"exact": False, "effective_sample_size": combine(sizes)} if sizes else {"exact": True}


def _as_headers(facts: dict[str, object]) -> Headers:
    return tuple((f"x-{name.replace('_', '-')}".encode(), encode(value)) for name, value in facts.items())


def json_reply(served: Served, scored: bytes = b"", **fields: object) -> Reply:
    return Reply(encode(served.signature | fields), JSON_HEADERS, 200, scored)


async def _table_reply(
    served: Served, shares: list[Share], format: Format, headers: Headers = (), scored: bytes = b""
) -> Reply:
    def write() -> bytes:
        from densor.tables.io.writing import to_bytes

        return to_bytes(pl.concat([share.rows for share in shares], how="diagonal"), format)

    headers = ((b"content-type", MEDIA_TYPES[format]), *served.headers, *headers)
    return Reply(await asyncio.to_thread(write), headers, 200, scored)
