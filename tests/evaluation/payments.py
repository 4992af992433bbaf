"""A table whose truth is known."""

import numpy as np
import polars as pl

MARKUP = '"><script>alert(1)</script>'


def payments(rows, seed, frauds=0):
    """The fee follows the amount, except in the first `frauds` rows."""
    rng = np.random.default_rng(seed)
    amount, is_fraud = rng.normal(100, 20, rows), np.arange(rows) < frauds
    return pl.DataFrame(
        {
            "amount": amount.round(2),
            "fee": (amount / 10 + rng.normal(0, 0.2, rows) + 3 * is_fraud).round(2),
            MARKUP: rng.choice([MARKUP, "web"], rows),
            "at": (1_700_000_000 + rng.integers(0, 10**7, rows))
            .astype("datetime64[s]")
            .astype("datetime64[ms]"),
            "fraud": is_fraud.astype(int),
        }
    )


def customers(rows=8000):
    """Events in order of time. Each customer has a usual amount, and a fraud is several times that."""
    rng = np.random.default_rng(0)
    customer, is_fraud = rng.integers(0, 400, rows), rng.random(rows) < 0.02
    amount = rng.lognormal(3.5, 0.8, 400)[customer] * rng.lognormal(1.5 * is_fraud, 0.2)
    seconds = np.sort(1_700_000_000 + rng.integers(0, 80 * 86_400, rows))
    return pl.DataFrame(
        {
            "customer": [f"C{number:04}" for number in customer],
            "time": (1000 * seconds).astype("datetime64[ms]"),
            "amount": amount.round(2),
            "fraud": is_fraud.astype(int),
        }
    )
