"""The parsers that we wrote, each as a function of any bytes that raises only on a fault of ours."""

import asyncio
import contextlib
import gzip
import json
import re
import struct
import tempfile
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import uvicorn
from uvicorn.server import ServerState

from densor.registry.store import Registry
from densor.schemas.errors import InputError
from densor.schemas.settings import Settings
from densor.service.http.app import create_app
from densor.service.http.connection import HttpProtocol
from densor.service.http.express import Express
from densor.service.runtime.worker import Worker
from densor.tables.io.reading import read_bytes
from densor.tables.io.writing import to_bytes
from densor.tables.parser import FEW_ROWS

STORED = Path(__file__).parents[1] / "families" / "stored" / "format-1"
RECORD = {"ordered": "2024-02-29 14:46:19", "due": "16/03/2024", "item": "item 257", "amount": "98,89"}
PATHS = ["/log_prob", "/unusual", "/conditional", "/sample", "/v2/models/orders/infer"]
FORMATS = ["csv", "tsv", "jsonl", "arrow", "parquet"]
UPLOAD_BYTES = 1 << 20


class Socket:
    """A transport that keeps what is written to it."""

    def __init__(self):
        self.written, self.closed = b"", False

    def write(self, data):
        self.written += b"" if self.closed else data

    def writelines(self, lines):
        self.write(b"".join(lines))

    def close(self):
        self.closed = True

    def is_closing(self):
        return self.closed

    def __getattr__(self, name):
        return lambda *_: None


@cache
def site():
    """A worker in this process, with no port."""
    settings = Settings(registry=STORED, default_model="orders", max_records=300, max_body_mb=1, cache_mb=0)
    folder = tempfile.TemporaryDirectory()

    async def start():
        worker = Worker(settings, Path(folder.name), give_up=bool)
        await worker.catalog.load_first()
        worker.monitor.add = lambda *_: None
        return worker, create_app(worker, on_loaded=bool)

    loop, state = asyncio.new_event_loop(), ServerState()
    worker, app = loop.run_until_complete(start())
    state.default_headers = [(b"date", b"today")]
    config = uvicorn.Config(app, ws="none", log_config=None, proxy_headers=False)
    return SimpleNamespace(
        loop=loop, worker=worker, config=config, state=state, service=app.service, folder=folder
    )


async def converse(pieces, express):
    """The statuses of the responses."""
    socket, protocol = Socket(), HttpProtocol(site().config, site().state, {"express": express})
    protocol.connection_made(socket)
    for piece in pieces:
        if not socket.closed:
            protocol.data_received(piece)
        while not socket.closed and not protocol._running.response_complete:
            if protocol._mid_request and protocol._running is protocol.cycle:
                break
            await asyncio.sleep(0)
    for _ in range(5):
        await asyncio.sleep(0)
    protocol.connection_lost(None)
    while site().state.tasks:
        await asyncio.sleep(0)
    statuses = re.findall(
        rb"HTTP/1\.1 (\d{3}) [\w ]+\r\ndate: |HTTP/1\.1 (\d{3}) [\w ]+\r\n(?:content|retry)", socket.written
    )
    return [int(b"".join(status)) for status in statuses], socket.closed or protocol._mid_request


def stream(data):
    """Bytes on a connection get the same statuses through both transports, wherever they are cut."""
    cut, data = data[:1] and data[0] * len(data) // 256, data[1:]
    express, gateway_only = Express(site().service), Express(site().service)
    gateway_only.endpoint = lambda *_: None
    quick, is_cut_short = site().loop.run_until_complete(
        converse([data[: cut or 0], data[cut or 0 :]], express)
    )
    again, _ = site().loop.run_until_complete(converse([data], express))  # Its head may now be known.
    plain, _ = site().loop.run_until_complete(converse([data], gateway_only))

    assert 500 not in quick + again + plain
    assert is_cut_short or quick == again == plain, (quick, again, plain)
    assert site().worker.pipeline.admission.rows == site().worker.pipeline.admission.bytes == 0


def post(path, body, *headers):
    return (
        "\r\n".join([f"POST {path} HTTP/1.1", f"Content-Length: {len(body)}", *headers, "", ""]).encode()
        + body
    )


def body(data):
    """Any body gets one answer or refusal. The first byte picks the call, and a null byte ends the JSON."""
    choice, text, binary = (data or b"\0")[0], *data[1:].partition(b"\0")[::2]
    headers = [f"Inference-Header-Content-Length: {len(text)}"]
    request = post(PATHS[choice % len(PATHS)], text + binary, *headers)
    [status], _ = site().loop.run_until_complete(converse([request], Express(site().service)))

    assert status != 500


def upload(data):
    """A table is read within its limit, or refused. The first byte picks the format."""
    with contextlib.suppress(InputError):
        frame = read_bytes(data[1:], FORMATS[(data or b"\0")[0] % len(FORMATS)], UPLOAD_BYTES, 1000)
        assert frame.height <= 1000
        assert frame.estimated_size() <= 4 * UPLOAD_BYTES
        table().parse(frame)


@cache
def table():
    return Registry(STORED).resolve("orders").table()


def cell(data):
    """Lines give the same cells, or are refused, as records and as a column. The first byte picks which."""
    name, texts = list(RECORD)[(data or b"\0")[0] % len(RECORD)], data[1:].decode(errors="ignore").split("\n")

    def parsed(source):
        try:
            return table().parse(source)[:, : len(texts)]
        except InputError:
            return np.array([])

    records = parsed([{name: text} for text in texts])
    column = parsed(pl.DataFrame({name: texts * (FEW_ROWS // len(texts) + 1)}))
    assert np.array_equal(records, column, equal_nan=True), (name, texts, records, column)


def seeds():
    """By target, valid inputs to start from."""
    rule = {"left": {"amount": 2}, "op": ">", "right": 3, "weight": 1}
    inputs = [
        {"name": "amount", "datatype": "FP32", "shape": [1, 1], "data": [[1.5]]},
        {"name": "item", "datatype": "BYTES", "shape": [1], "parameters": {"binary_data_size": 10}},
    ]
    bodies = [
        {"records": [RECORD, {"amount": None}], "alpha": 0.5, "explain": True, "model": "orders@1"},
        {"records": [RECORD], "top": 3},
        {
            "records": [RECORD],
            "targets": ["amount"],
            "quantiles": [0.5],
            "event": {"item": {"in": ["item 1"]}},
        },
        {"n": 2, "seed": 1, "given": {"amount": {"min": 3}, "due": None}, "rules": [rule], "first_row": 0},
        {"id": "a", "inputs": inputs, "outputs": [{"name": "risk", "parameters": {"binary_data": True}}]},
    ]
    texts = [json.dumps(each).encode() for each in bodies]
    texts[-1] += b"\0" + struct.pack("<I", 6) + b"item 1"
    small, frame = b'{"records":[{"amount":3}]}', pl.DataFrame([RECORD] * 3)
    requests = [
        post("/log_prob?alpha=0.1", small, "X-Request-ID: a", "Host: localhost", "Accept: text/csv;q=0.5"),
        post("/log_prob", small, "Connection: Upgrade", "Upgrade: h2c") + b"GET /healthz HTTP/1.1\r\n\r\n",
        post("/log_prob", gzip.compress(small, mtime=0), "Content-Encoding: gzip") + post("/sample", b"{}"),
        post("/unusual", b"amount\n3\n", "Content-Type: text/csv", "Expect: 100-continue"),
        b"POST /sample HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n",
    ]
    spellings = [
        "7 March 2024 1:05 PM +01:00",
        "2024-03-07T01:02:03.5Z",
        "20240307",
        "$(1,234.50)",
        "1.2e3 EUR",
        "03/04/24\n13/04/24",
        "1.250\n2.5",
    ]
    return {
        stream: [b"\x80" + request for request in requests],
        body: [bytes([index]) + text for index, text in enumerate(texts)],
        upload: [bytes([index]) + to_bytes(frame, format) for index, format in enumerate(FORMATS)],
        cell: [
            bytes([i]) + text.encode() for i, own in enumerate(RECORD.values()) for text in [own, *spellings]
        ],
    }
