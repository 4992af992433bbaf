"""Exported graphs on disk, so that a restarted server skips the export."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs
import torch
from torch import nn

from densor.engine.program import Array

MOST_GRAPHS = 256
CHECKSUM_BYTES = 32


@cache
def _code_digest() -> bytes:
    package = Path(__file__).parents[1]
    sources = sorted(
        path
        for layer in ("anomaly", "density", "engine", "queries")
        for path in (package / layer).rglob("*.py")
    )
    return hashlib.sha256(torch.__version__.encode() + b"".join(map(Path.read_bytes, sources))).digest()


def _key(module: nn.Module, examples: Sequence[Array]) -> str:
    """A digest of all that shapes a graph: code, settings, weights and input shapes."""
    digest = hashlib.sha256(_code_digest())
    digest.update(repr([(example.shape, example.dtype) for example in examples]).encode())
    for part in module.modules():
        settings = {name: value for name, value in vars(part).items() if not name.startswith("_")}
        digest.update(repr((type(part).__qualname__, settings)).encode())
    for tensor in (*module.parameters(), *module.buffers()):
        digest.update(tensor.detach().numpy().tobytes())
    return digest.hexdigest()


def cached_graph(module: nn.Module, examples: Sequence[Array], export: Callable[[], bytes]) -> bytes:
    """The stored graph, or a new export. A cache that is damaged or cannot be written only costs time."""
    folder = Path(os.environ.get("DENSOR_CACHE_DIR") or platformdirs.user_cache_dir("densor")) / "graphs"
    path = folder / f"{_key(module, examples)}.graph"
    with suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[CHECKSUM_BYTES:]).digest() == stored[:CHECKSUM_BYTES]:
            return stored[CHECKSUM_BYTES:]
    graph = export()
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, suffix=".graph", delete=False) as file:
            file.write(hashlib.sha256(graph).digest() + graph)
        Path(file.name).replace(path)
        for stale in sorted(folder.glob("*.graph"), key=os.path.getmtime)[:-MOST_GRAPHS]:
            stale.unlink()
    return graph
