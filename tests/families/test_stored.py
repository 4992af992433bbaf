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
    np.testing.assert_allclose(scores["log_prob"], expected["log_prob"], rtol=1e-4, atol=1e-3)
    # Format 1 had one rough calibration for all partial records. They now get their pattern's own.
    kept = (scores["missing"].list.len() == 0).to_numpy() | (stored_format > 1)
    assert kept.sum() >= 3
    risk = np.array(expected["risk"])
    np.testing.assert_allclose(scores["risk"].to_numpy()[kept], risk[kept], rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("name", ["made", "rnade"])
def test_partial_records_of_format_1_are_calibrated(name):
    model = densor.load(name, registry=STORED / "format-1", device="cpu")
    records = model.sample(3000, seed=1).select("species", "bill_length_mm")
    assert model.score(records, alpha=0.05)["anomaly"].mean() == pytest.approx(0.05, abs=0.02)
