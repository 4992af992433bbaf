import numpy as np
import pytest
import torch

import densor
from densor.schemas.options import TrainOptions
from densor.training.external import Blueprint

COLUMNS, HIDDEN = 5, 7
ROWS = np.random.default_rng(0).random((300, COLUMNS)) < 0.4


@pytest.fixture(scope="module")
def blueprint():
    return Blueprint(ROWS[:200], TrainOptions(family="nade", recipe={"architecture": {"width": HIDDEN}}))


def test_a_textbook_nade_keeps_its_probabilities_as_a_version(blueprint, tmp_path):
    torch.manual_seed(0)
    w, c, v, b = (torch.randn(shape) for shape in [(HIDDEN, COLUMNS), HIDDEN, (COLUMNS, HIDDEN), COLUMNS])
    x = torch.tensor(ROWS).float()
    logits = torch.stack([(c + x[:, :d] @ w[:, :d].T).sigmoid() @ v[d] + b[d] for d in range(COLUMNS)], 1)
    expected = torch.distributions.Bernoulli(logits=logits).log_prob(x).sum(1)

    state = {name: torch.zeros_like(tensor) for name, tensor in blueprint.density().state_dict().items()}
    state["network.embed"][:, 1::2], state["network.hidden_bias"][:, 0] = w, c
    state["network.read_out"][1::2], state["network.output_bias"][1::2, 0] = v, b + v.sum(1) / 2
    densor.save(blueprint.model(state, valid=ROWS[200:]), "mine", registry=tmp_path)

    np.testing.assert_allclose(densor.load("mine", registry=tmp_path).log_prob(ROWS), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"W": torch.zeros(1)}, "state_dict.W: this network has only .*network.embed"),
        ({"network.embed": torch.zeros(HIDDEN, COLUMNS)}, r"expected shape \(7, 10\), got \(7, 5\)"),
        ({"network.hidden_bias": torch.full((HIDDEN, 1), torch.nan)}, "hidden_bias: .*not finite"),
    ],
)
def test_weights_that_do_not_fit_are_named(blueprint, change, message):
    with pytest.raises(densor.InputError, match=message):
        blueprint.model(blueprint.density().state_dict() | change, valid=ROWS[200:])
