"""Versions that were stored earlier still open, and still give the same scores."""

import json
from typing import get_args

import numpy as np
import pytest

import densor
from densor.registry.version import FORMAT
from densor.schemas.choices import Family
from tests.families.make_stored import STORED


@pytest.mark.parametrize("family", get_args(Family))
@pytest.mark.parametrize("stored_format", range(1, FORMAT + 1))
def test_a_stored_version_gives_its_scores(stored_format, family):
    registry = STORED / f"format-{stored_format}"
    expected = json.loads((registry / "expected.json").read_text())[family]
    scores = densor.load(family, registry=registry, device="cpu").score(expected["records"])
    for name in ("log_prob", "risk"):
        np.testing.assert_allclose(scores[name], expected[name], rtol=1e-4, atol=1e-3)
