"""Made-up shop orders, for the synthetic-data walk-through."""

import numpy as np
import polars as pl
from faker import Faker

ORDERS_EACH = 6

_PRICES = {"mug": 8.5, "notebook": 4.25, "lamp": 39.0, "kettle": 54.9, "backpack": 72.0, "headphones": 129.99}
_POPULARITY = (0.3, 0.25, 0.15, 0.12, 0.1, 0.08)
_DAYS_TO_SHIP = {"DE": 1, "NL": 1.5, "FR": 2, "ES": 3}


def orders(rows: int = 3000, seed: int = 0) -> pl.DataFrame:
    """A year of orders, by other customers for each `seed`."""
    rng, faker = np.random.default_rng(seed), Faker()
    faker.seed_instance(seed)
    names = [f"{faker.first_name()} {faker.last_name()}" for _ in range(max(rows // ORDERS_EACH, 1))]
    customer = rng.integers(len(names), size=rows)
    country = rng.choice(list(_DAYS_TO_SHIP), len(names))[customer]
    product = rng.choice(list(_PRICES), rows, p=_POPULARITY)
    price = np.array([_PRICES[name] for name in product])
    quantity = 1 + rng.poisson(8 / np.sqrt(price))
    placed = np.datetime64("2025-01-01") + np.sort(rng.integers(365, size=rows))
    payment = rng.choice(["card", "invoice"], rows, p=(0.7, 0.3))
    frame = pl.DataFrame(
        {
            "order_id": [f"A-{number}" for number in 100_000 + np.arange(rows)],
            "customer": np.array(names)[customer],
            "email": [f"{names[index].lower().replace(' ', '.')}@example.org" for index in customer],
            "country": country,
            "placed": placed,
            "shipped": placed + rng.poisson([_DAYS_TO_SHIP[code] for code in country]),
            "product": product,
            "price": price,
            "quantity": quantity,
            "total": (quantity * price).round(2),
            "payment": payment,
            "card_type": rng.choice(["credit", "debit"], rows),
        }
    )
    return frame.with_columns(card_type=pl.when(payment="card").then("card_type"))
