"""CUDA's streams, events and graphs on a CPU, as strict as the real ones and as late as they may be.

Queued work runs only when something waits for it, so a missing wait gives stale numbers. A graph repeats the
operations that it recorded, on the same memory.
"""

import threading
from collections import deque
from contextlib import contextmanager
from functools import partial

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from densor.engine import cuda
from densor.engine.gpu import the_gpu


class Device:
    def __init__(self):
        self.streams, self.faults, self.workspaces = [], [], {}
        self.capturing = None
        self.error = None
        self.live_graphs = 0
        self.local = threading.local()
        self.default = self.stream()

    def stream(self, priority=0):
        self.streams.append(Stream(self))
        return self.streams[-1]

    def current_stream(self):
        return getattr(self.local, "stream", self.default)

    def synchronize(self):
        if self.error:
            raise self.error
        for stream in self.streams:
            stream.run_until(stream.queued)

    @contextmanager
    def on(self, stream):
        before, self.local.stream = self.current_stream(), stream
        try:
            with _LateCopies(stream):
                yield
        finally:
            self.local.stream = before

    @contextmanager
    def graph(self, graph, pool=None, stream=None, capture_error_mode="global"):
        self.check_not_capturing("a second capture")
        graph.stream, graph.is_own_workspace = stream, stream not in self.workspaces
        graph.workspace = self.workspaces.setdefault(stream, object())
        self.capturing = graph
        try:
            with _Recording(graph.operations):
                yield
        finally:
            self.capturing = None

    def check_not_capturing(self, what):
        if self.capturing:
            self.faults.append(f"{what} during a capture")

    def install(self, patch):
        for name, stand_in in {
            "Stream": self.stream,
            "Event": Event,
            "CUDAGraph": partial(Graph, self),
            "graph": self.graph,
            "stream": self.on,
            "current_stream": self.current_stream,
            "synchronize": self.synchronize,
        }.items():
            patch.setattr(torch.cuda, name, stand_in)
        patch.setattr(torch._C, "_cuda_clearCublasWorkspaces", self.workspaces.clear, raising=False)
        patch.setattr(cuda, "_pinned", torch.empty_like)
        the_gpu.cache_clear()


class Stream:
    def __init__(self, device):
        self.device, self.waiting, self.queued = device, deque(), 0

    def add(self, work):
        self.device.check_not_capturing("other work")
        self.waiting.append(work)
        self.queued += 1

    def wait_stream(self, other):
        self.add(partial(other.run_until, other.queued))

    def run_until(self, count):
        if self.device.error:
            raise self.device.error
        while self.queued - len(self.waiting) < count:
            self.waiting.popleft()()


class Event:
    def record(self, stream):
        self.synchronize = partial(stream.run_until, stream.queued)


class Graph:
    def __init__(self, device):
        self.device, self.operations = device, []
        device.live_graphs += 1

    def pool(self):
        return 0, id(self)

    def replay(self):
        self.device.current_stream().add(self._repeat)

    @torch.no_grad()
    def _repeat(self):
        if not self.is_own_workspace and self.device.workspaces.get(self.stream) is not self.workspace:
            self.device.faults.append("a graph used a workspace that was freed")
        for function, arguments, options, recorded in self.operations:
            for old, new in zip(recorded, tree_leaves(function(*arguments, **options)), strict=True):
                if old.untyped_storage().data_ptr() != new.untyped_storage().data_ptr():
                    old.copy_(new)

    def __del__(self):
        self.device.check_not_capturing("a graph's destruction")
        self.device.workspaces.pop(self.stream, None)
        self.device.live_graphs -= 1


class _LateCopies(TorchFunctionMode):
    def __init__(self, stream):
        super().__init__()
        self.stream = stream

    def __torch_function__(self, function, types, arguments=(), options=None):
        if function is torch.Tensor.copy_ and options and options.get("non_blocking"):
            return self.stream.add(partial(function, *arguments))
        return function(*arguments, **(options or {}))


class _Recording(TorchDispatchMode):
    def __init__(self, operations):
        super().__init__()
        self.operations = operations

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **(options or {}))
        self.operations.append((function, arguments, options or {}, tree_leaves(result)))
        return result
