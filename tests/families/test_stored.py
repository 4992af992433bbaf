"""Versions that were stored earlier still open, and still give the same scores."""

import json

import numpy as np
import pytest

import densor
from tests.families.make_stored import NAMES, STORED


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "stored_format", sorted(int(path.name.removeprefix("format-")) for path in STORED.iterdir())
)
def test_a_stored_version_gives_its_scores(stored_format, name):
    registry = STORED / f"format-{stored_format}"
    expected = json.loads((registry / "expected.json").read_text())[name]
    scores = densor.load(name, registry=registry, device="cpu").score(expected["records"])
    for field in ("log_prob", "risk"):
        np.testing.assert_allclose(scores[field], expected[field], rtol=1e-4, atol=1e-3)
