"""A table with known structure, and a quick way to fit one."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

from densor.schemas.options import TrainOptions
from densor.training.fit import fit


def orders(rows, seed):
    """Weight follows height closely, a husband is male, and orders come in office hours."""
    rng = np.random.default_rng(seed)
    male = rng.random(rows) < 0.5
    height = 1.64 + 0.12 * male + rng.normal(0, 0.07, rows)
    minutes = rng.integers(90, size=rows) * 1440 + rng.integers(9 * 60, 17 * 60, rows)
    return pl.DataFrame(
        {
            "height": height,
            "country": rng.choice(["DE", "FR", "US"], rows, p=[0.2, 0.3, 0.5]),
            "sex": np.where(male, "male", "female"),
            "role": np.where(rng.random(rows) < 0.5, "single", np.where(male, "husband", "wife")),
            "age": rng.normal(45, 10, rows).round().astype(int),
            "amount": rng.lognormal(3, 1, rows).round(2),
            "refunds": np.zeros(rows, int),
            "placed": [datetime(2024, 1, 1) + timedelta(minutes=int(minute)) for minute in minutes],
            "weight": (100 * height - 100 + rng.normal(0, 0.5, rows)).round(1),
        }
    )


def quick_fit(data, steps, valid=None, **options):
    return fit(data, TrainOptions(recipe={"schedule": {"steps": steps}}, device="cpu", **options), valid)
