"""Trains the versions that test_stored.py opens: `python -m tests.families.make_stored`.

They stand for users' registries, so they are made once for each stored format. If a change to the code
makes that test fail, the change breaks stored models: running this again would only hide that.
"""

import json
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl

import densor
from densor.examples import PENGUINS
from densor.registry.migration import FORMAT
from densor.schemas.choices import Family
from densor.schemas.options import TrainOptions
from densor.training.fit import fit

STORED = Path(__file__).parent / "stored"
NAMES = (*get_args(Family), "orders")
SIZES = {"width": 8, "trunk": 4, "depth": 2, "components": 2, "knots": 2, "skip": True, "monotone": (3, 2)}
RECIPE = {"architecture": SIZES | {"orders": 3}, "schedule": {"steps": 100, "batch_size": 64}}


def penguins():
    frame = pl.read_csv(PENGUINS, null_values="NA").select("species", "bill_length_mm", "body_mass_g", "sex")
    odd = {"species": "Emperor", "bill_length_mm": None, "body_mass_g": 30_000, "sex": "female"}
    return frame[::2], frame[1::2], [*frame[::120].to_dicts(), odd, {"species": "Gentoo"}]


def images():
    rng = np.random.default_rng(0)
    pixels = (rng.integers(0, 200, (300, 1, 1, 3)) + rng.integers(0, 56, (300, 2, 2, 3))).astype(np.uint8)
    upper_half = [pixels[0, 0].tolist(), None]
    return pixels[::2], pixels[1::2], [{"image": image} for image in [*pixels[:6:2].tolist(), upper_half]]


def orders():
    """Text as a file holds it: linked times, a long vocabulary, a decimal comma and an ID."""
    rng, rows = np.random.default_rng(0), 3000
    ordered = pl.Series(np.datetime64("2024-01-01", "ms") + rng.integers(0, 200 * 86_400, rows) * 1000)
    due = ordered + pl.Series(rng.integers(5, 60, rows) * 86_400_000).cast(pl.Duration("ms"))
    frame = pl.DataFrame(
        {
            "order": [f"A{number:06}" for number in rng.permutation(rows)],
            "ordered": ordered.dt.to_string("%F %T"),
            "due": due.dt.to_string("%d/%m/%Y").scatter(rng.integers(0, rows, 200), None),
            "item": [f"item {number}" for number in rng.integers(0, 300, rows)],
            "amount": [f"{amount:.2f}".replace(".", ",") for amount in rng.lognormal(4, 1, rows)],
        }
    )
    odd = frame.row(0, named=True) | {"due": "03/04/2024", "item": "new", "amount": "90000,50"}
    return frame[300:], frame[:300], [*frame[:8].to_dicts(), odd]


def main():
    folder, expected = STORED / f"format-{FORMAT}", {}
    folder.mkdir(parents=True)
    for name in NAMES:
        train, valid, records = {"nits-conv": images, "orders": orders}.get(name, penguins)()
        family = "made" if name == "orders" else name
        model = fit(train, TrainOptions(family=family, recipe=RECIPE, device="cpu"), valid)
        densor.save(model, name, registry=folder)
        scores = model.score(records).select("log_prob", "risk").to_dict(as_series=False)
        expected[name] = {"records": records, **scores}
    (folder / ".lock").unlink()
    lines = [f" {json.dumps(name)}: {json.dumps(answers)}" for name, answers in expected.items()]
    (folder / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
