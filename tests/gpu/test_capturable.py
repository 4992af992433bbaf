"""All that a GPU would capture runs on the meta device, without anything that a CUDA graph cannot hold."""

import copy
import shutil
from contextlib import contextmanager, nullcontext
from unittest import mock

import numpy as np
import pytest
import torch
import torch._inductor.config
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from densor.density import families
from densor.engine.cuda import Fused
from densor.engine.runner import Runner
from densor.model import Model
from densor.queries.programs import Programs
from densor.schemas.options import Schedule
from densor.training.trainer import Step, _low_precision
from tests.small_models import FAMILIES, SIZES, likelihood_of

META = torch.device("meta")


class NotCapturableError(Exception):
    pass


class _NoHostData(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        name = getattr(function, "__name__", "")
        if name in ("__getitem__", "__setitem__"):
            index = arguments[1] if isinstance(arguments[1], tuple) else arguments[1:2]
            if any(isinstance(part, list | range | np.ndarray) for part in index):
                raise NotCapturableError("a list as an index")
        if name in ("tensor", "new_tensor"):
            raise NotCapturableError("a copy from the host")
        return function(*arguments, **(options or {}))


class _OnlyOnDevice(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        tensors = [x for x in tree_leaves((arguments, options)) if isinstance(x, torch.Tensor)]
        if any(x.device != META and x.ndim for x in tensors):
            raise NotCapturableError(f"a CPU tensor in {function}")
        by_mask = "index" in str(function) and any(x.dtype == torch.bool for x in tensors[1:])
        is_read = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(function.tags)
        if by_mask or (is_read and function is not torch.ops.aten.index.Tensor):
            raise NotCapturableError(f"a read by the host in {function}")
        return function(*arguments, **(options or {}))


@contextmanager
def as_if_captured():
    """The meta device has no autocast."""
    with _NoHostData(), _OnlyOnDevice(), mock.patch("torch.autocast", lambda *_, **__: nullcontext()):
        yield


@pytest.fixture
def compiled(monkeypatch):
    """Every module that is compiled meanwhile, with its example inputs."""
    found, real = [], Runner.compile

    def compile(runner, module, examples, *args, **options):
        found.append((module, examples))
        return real(runner.eager(), module, examples, *args, **options)

    monkeypatch.setattr(Runner, "compile", compile)
    return found


def on_meta(arrays):
    return [torch.tensor(array).to(META) for array in arrays]


def assert_capturable(programs):
    assert len(programs) >= 3
    for module, examples in programs:
        module, inputs = copy.deepcopy(module).to(META), on_meta(examples)
        with torch.no_grad(), as_if_captured():
            module(*inputs)


@pytest.mark.parametrize(
    "fault",
    [lambda x: x[:, [0, 1]], lambda x: x + torch.ones(3), lambda x: x.sum().item(), lambda x: x[x > 0]],
    ids=["list index", "CPU tensor", "item", "mask"],
)
def test_the_check_finds_each_fault(fault):
    x = torch.ones(2, 3, device=META)
    with pytest.raises(NotCapturableError), as_if_captured():
        fault(x)


def fresh_likelihood(family):
    return likelihood_of.__wrapped__(family, runner=Runner())


@pytest.mark.parametrize("family", FAMILIES)
def test_every_familys_programs(family, compiled):
    fresh_likelihood(family).programs.compile_all()
    assert_capturable(compiled)


def test_the_programs_of_a_network_behind_innovations(compiled):
    layout = likelihood_of("made").table.layout
    density = families.build("made", layout, SIZES.model_copy(update={"innovations": True}))
    Programs(density, Runner()).compile_all()
    assert_capturable(compiled)


def test_a_whole_models_programs(penguins_model, compiled):
    Model.restore(*penguins_model.dump(), "cpu").warm()
    assert_capturable(compiled)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_training_step(family, compiled, monkeypatch):
    """The meta device lacks AdamW's fused kernel, which is capturable by torch's own promise."""
    likelihood = fresh_likelihood(family)
    program = "conditional_terms" if likelihood.density.network.any_order else "terms"
    getattr(likelihood.programs, program)
    [(_, examples)] = compiled
    monkeypatch.setattr(torch.optim, "AdamW", mock.Mock())
    monkeypatch.setattr("torch.nn.utils.clip_grad._device_has_foreach_support", lambda _: True)
    schedule = Schedule(steps=1, batch_size=2, learning_rate=0.01, weight_decay=0.1, sparsity=0.1)
    step, batch = Step(likelihood.density, schedule, META), on_meta(examples)

    with as_if_captured():
        step._run(batch)


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_inductor_compiles_the_terms(compiled):
    plain = fresh_likelihood("made").programs.terms
    [(module, examples)] = compiled
    fused, inputs = Fused(module), [x.repeat(9, -1) for x in examples]
    # Without vector instructions, the C++ compiles several times faster.
    quickly = torch._inductor.config.patch({"cpp.vec_isa_ok": False, "cpp_cache_precompile_headers": False})
    with quickly, torch.no_grad():
        terms = fused(*map(torch.tensor, inputs))

    assert not fused.has_failed
    np.testing.assert_allclose(terms, plain(*inputs)[0], 1e-4, 1e-4)


def test_a_card_that_only_emulates_bfloat16_trains_in_float32(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation=True: including_emulation)
    assert _low_precision(torch.device("cuda")) == torch.float32
