"""The GPU backend's own logic, against a stand-in for streams and graphs."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

from densor.engine import cuda, gpu
from densor.engine.runner import CPU
from densor.schemas.cancellation import CancelledError, cancellable
from tests.gpu.stand_in import Device

pytestmark = pytest.mark.usefixtures("device")


class Affine(nn.Module):
    def __init__(self, scale):
        super().__init__()
        self.weight = nn.Parameter(scale * torch.eye(3))

    def forward(self, rows, shared):
        scaled = self.weight @ rows
        return scaled + shared, scaled.sum(0, keepdim=True)


@pytest.fixture
def device(monkeypatch):
    device = Device()
    device.install(monkeypatch)
    yield device
    gpu.the_gpu.cache_clear()
    assert device.faults == []


def program(scale, fuse=False):
    examples = [np.zeros((3, 2), np.float32), np.zeros((3, 1), np.float32)]
    return cuda.CudaProgram(Affine(scale), examples, block=8, device=CPU, fuse=fuse)


def assert_right(run, scale, rows):
    rng = np.random.default_rng(rows)
    x, shared = rng.random((3, rows), np.float32), rng.random((3, 1), np.float32)
    shifted, total = run(x, shared)
    np.testing.assert_allclose(shifted, scale * x + shared, 1e-5)
    np.testing.assert_allclose(total, scale * x.sum(0, keepdims=True), 1e-5)


def test_any_number_of_rows_is_right():
    run = program(2)
    for rows in (0, 1, 2, 3, 32, 33, 256, 257, 512, 513, 256 * 19 + 5):
        assert_right(run, 2, rows)


def test_models_come_and_go_while_others_answer(device):
    kept = program(2)
    with ThreadPoolExecutor(3) as pool:
        askers = [pool.submit(assert_right, kept, 2, rows) for rows in [1, 40, 1000] * 100]
        for scale in range(3, 15):
            assert_right(program(scale), scale, 5)
        for asker in askers:
            asker.result()
    gc.collect()
    last = program(20)

    assert_right(kept, 2, 300)
    assert_right(last, 20, 300)
    assert len(device.streams) == 5
    assert device.live_graphs == 10


def test_a_large_input_can_be_stopped_and_leaves_the_lanes_usable():
    run, answers = program(2), iter([False, False, True])
    with cancellable(lambda: next(answers)), pytest.raises(CancelledError):
        assert_right(run, 2, 100_000)
    assert_right(run, 2, 1000)


def test_only_an_error_that_lasts_loses_the_gpu(device):
    run = program(2)
    with pytest.raises(RuntimeError), gpu.the_gpu().replaying():
        raise torch.OutOfMemoryError
    assert not gpu.is_lost()

    device.error = RuntimeError("CUDA error: an illegal memory access was encountered")
    with pytest.raises(RuntimeError, match="illegal"):
        assert_right(run, 2, 1)
    assert gpu.is_lost()


def test_a_failed_fusion_leaves_the_module_working(monkeypatch, caplog):
    def without_headers(*_):
        raise RuntimeError("Python.h: No such file or directory")

    monkeypatch.setattr(torch, "compile", lambda *_, **__: without_headers)

    assert_right(program(2, fuse=True), 2, 100)
    assert caplog.text.count("Python.h") == 1


def test_many_models_are_all_fused(monkeypatch):
    compiled, real = [], torch.compile

    def backend(graph, _):
        compiled.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", lambda *args, **options: real(*args, backend=backend, **options))
    for depth in range(1, 11):
        cuda.Fused(Repeated(depth))(torch.ones(4))

    assert len(compiled) == 10


class Repeated(nn.Module):
    def __init__(self, depth):
        super().__init__()
        self.steps = [None] * depth

    def forward(self, x):
        for _ in self.steps:
            x = x.sin()
        return x
