"""This process's use of the GPU: its streams, who may use it when, and the life of a CUDA graph.

CUDA allows no other work in the process while a graph is captured, and torch hands out its 32 streams in
rotation. So all models share four streams, and one lock keeps work and captures apart.
"""

import threading
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

from densor.schemas.cancellation import acquire

WARM_UP_RUNS = 3
"""As in torch's own examples. They set up what is made on first use, which a capture must not do."""

_EXPECTED_WARNINGS = (
    "This instance was constructed with capturable=True",  # The warm-up steps are not captured.
    "TensorFloat32 tensor cores",  # Scores need all of float32.
    "Attempting to run cuBLAS, but there was no current CUDA context",  # Autograd's thread then sets it.
)


class Graph:
    """A captured function. Each replay overwrites the tensors that the function wrote."""

    def __init__(self, recorded: torch.cuda.CUDAGraph) -> None:
        self.replay, self.pool = recorded.replay, recorded.pool()


class Gpu:
    def __init__(self) -> None:
        # Streams of this priority come from a pool of their own, which other code seldom draws on.
        self.upload, self.compute, self.download, self._capturing = (
            torch.cuda.Stream(priority=-1)  # type: ignore[no-untyped-call]
            for _ in range(4)
        )
        self.is_lost = False
        """After an error such as an illegal address, CUDA refuses all work until the process ends."""
        self._replays, self._plain_work = threading.RLock(), threading.RLock()
        self._retired: list[torch.cuda.CUDAGraph] = []

    def replaying(self) -> Any:
        """Held while graphs run, which is brief."""
        return self._holding(self._replays)

    def running_plain(self) -> Any:
        """Held while plain torch runs, which can take long. Graphs go on meanwhile, but none is captured."""
        return self._holding(self._plain_work)

    def capture(self, run: Callable[[], object], beside: Graph | None = None) -> Graph:
        """Graphs that never run at once, and keep no tensor of their own, can share memory by `beside`."""
        with self.running_plain(), warnings.catch_warnings():
            for message in _EXPECTED_WARNINGS:
                warnings.filterwarnings("ignore", message)
            self._capturing.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._capturing):
                for _ in range(WARM_UP_RUNS):
                    run()
            with self.replaying():
                graph = Graph(recorded := self._record(run, beside))
        # The collector can strike in the middle of a capture, so graphs are only destroyed before one.
        weakref.finalize(graph, self._retired.append, recorded)
        return graph

    def _record(self, run: Callable[[], object], beside: Graph | None) -> torch.cuda.CUDAGraph:
        """Graphs captured on one stream would share its cuBLAS workspace, and destroying any would free it
        under the others (pytorch issue 193402). Made during the capture, it lies in the graph's own memory.
        """
        torch.cuda.synchronize()
        self._retired.clear()
        recorded, pool = torch.cuda.CUDAGraph(), beside.pool if beside else None
        torch._C._cuda_clearCublasWorkspaces()
        try:
            with torch.cuda.graph(recorded, pool, self._capturing, capture_error_mode="thread_local"):
                run()
        finally:
            torch._C._cuda_clearCublasWorkspaces()
        return recorded

    @contextmanager
    def _holding(self, lock: threading.RLock) -> Iterator[None]:
        acquire(lock)
        try:
            yield
        except RuntimeError:
            self.is_lost = self.is_lost or not _still_works()
            raise
        finally:
            lock.release()


def _still_works() -> bool:
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True


@cache
def the_gpu() -> Gpu:
    return Gpu()


def is_lost() -> bool:
    """Whether this process has used a GPU and can no longer do so."""
    return bool(the_gpu.cache_info().currsize) and the_gpu().is_lost
