"""Made-up card payments, for the fraud-scoring walk-through."""

from datetime import UTC, date, datetime, time

import numpy as np
import polars as pl

FRAUD_SHARE = 0.01

_COUNTRIES = np.array(["DE", "ES", "FR", "IT", "NL"])
_SHOPS = pl.DataFrame(
    [
        ("bakery", 0.25, 5, 8.5, 0.0),
        ("grocery", 0.35, 35, 17.0, 0.1),
        ("restaurant", 0.2, 45, 20.0, 0.2),
        ("clothes", 0.15, 70, 15.0, 0.5),
        ("electronics", 0.05, 250, 16.0, 0.7),
    ],
    schema=["shop", "share", "usual_amount", "usual_hour", "online_share"],
    orient="row",
)


def payments(first_day: date, rows: int = 10_000) -> pl.DataFrame:
    """Four weeks of payments. A fraud is an ordinary payment with an inflated amount, or made at night."""
    rng = np.random.default_rng(first_day.toordinal())
    shops = _SHOPS[rng.choice(len(_SHOPS), rows, p=_SHOPS["share"].to_numpy())]
    is_fraud, is_inflated = rng.random(rows) < FRAUD_SHARE, rng.random(rows) < 0.5
    amount = shops["usual_amount"].to_numpy() * rng.lognormal(0, 0.5, rows)
    amount = np.where(is_fraud & is_inflated, amount * rng.uniform(3, 20, rows), amount)
    hour = rng.normal(shops["usual_hour"].to_numpy(), 2) % 24
    hour = np.where(is_fraud & ~is_inflated, rng.uniform(0, 6, rows), hour)
    start = datetime.combine(first_day, time(), UTC).timestamp()
    seconds = (start + 86_400 * rng.integers(28, size=rows) + 3600 * hour).astype(np.int64)
    card_country, elsewhere = rng.choice(_COUNTRIES, (2, rows))
    frame = pl.DataFrame(
        {
            "payment_id": [rng.bytes(8).hex() for _ in range(rows)],
            "time": pl.from_epoch(pl.Series(seconds)),
            "shop": shops["shop"],
            "amount": amount.round(2),
            "channel": np.where(rng.random(rows) < shops["online_share"].to_numpy(), "online", "terminal"),
            "card_country": card_country,
            "shop_country": np.where(rng.random(rows) < 0.9, card_country, elsewhere),
            "is_fraud": is_fraud.astype(np.int8),
        }
    )
    return frame.sort("time")
