"""Made-up card payments, for the fraud-scoring walk-through."""

from datetime import UTC, date, datetime, time

import numpy as np
import polars as pl

DAYS, DAY = 28, 86_400
PAYMENTS_EACH, CUSTOMERS_PER_TERMINAL, HAUNTS = 25, 2, 8
STOLEN_SHARE, SKIMMED_SHARE = 0.025, 0.01
"""Of the cards and of the terminals, in four weeks."""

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
    """Four weeks of payments, by the same customers whenever `rows` is the same. 1 to 2% are fraud.

    A stolen card pays several times within an hour or so, far from its usual shops. A skimmed terminal's
    payments look like any other, and show only once the first of them have been labelled.
    """
    town, rng = np.random.default_rng(rows), np.random.default_rng(first_day.toordinal())
    customers = max(rows // PAYMENTS_EACH, 1)
    terminals = max(customers // CUSTOMERS_PER_TERMINAL, HAUNTS)
    shops = _SHOPS[town.choice(len(_SHOPS), terminals, p=_SHOPS["share"].to_numpy())]
    home, wealth = town.integers(terminals, size=customers), town.lognormal(0, 0.7, customers)
    activity = town.gamma(3, size=customers)

    customer = rng.choice(customers, rows, p=activity / activity.sum())
    terminal = (home[customer] + rng.integers(HAUNTS, size=rows)) % terminals
    hour = rng.normal(shops["usual_hour"].to_numpy()[terminal], 2) % 24
    seconds = DAY * rng.integers(DAYS, size=rows) + 3600 * hour
    size = wealth[customer] * rng.lognormal(0, 0.3, rows)

    # Some payments lose their place to a thief's, five to a card.
    thefts = round(STOLEN_SHARE * customers)
    stolen, theft = np.arange(5 * thefts), np.arange(thefts).repeat(5)
    customer[stolen] = rng.choice(customers, thefts, replace=False)[theft]
    terminal[stolen], size[stolen] = (
        rng.integers(terminals, size=len(theft)),
        rng.lognormal(0.7, 0.5, len(theft)),
    )
    seconds[stolen] = rng.uniform(0, (DAYS - 1) * DAY, thefts)[theft] + rng.exponential(1500, len(theft))

    # Terminals take turns at being skimmed for four weeks. A turn can span two tables.
    turn, cycle = town.permutation(terminals) / terminals, DAYS / SKIMMED_SHARE
    is_skimmed = ((first_day.toordinal() + seconds / DAY) / cycle - turn[terminal]) % 1 < SKIMMED_SHARE
    is_fraud = (np.arange(rows) < len(stolen)) | is_skimmed

    start, shop = datetime.combine(first_day, time(), UTC).timestamp(), shops[terminal]
    frame = pl.DataFrame(
        {
            "payment_id": [rng.bytes(8).hex() for _ in range(rows)],
            "time": pl.from_epoch(pl.Series((start + seconds).astype(np.int64))),
            "customer_id": [f"C{number:05}" for number in customer],
            "terminal_id": [f"T{number:04}" for number in terminal],
            "shop": shop["shop"],
            "amount": (shop["usual_amount"].to_numpy() * size).round(2),
            "channel": np.where(rng.random(rows) < shop["online_share"].to_numpy(), "online", "terminal"),
            "card_country": _COUNTRIES[home[customer] * len(_COUNTRIES) // terminals],
            "shop_country": _COUNTRIES[terminal * len(_COUNTRIES) // terminals],
            "is_fraud": is_fraud.astype(np.int8),
        }
    )
    return frame.sort("time")
