"""The public tables, cut into training and held-out rows in one way for every benchmark and peer."""

import pandas as pd

from benchmarks.common import DATA

TIMESTAMPS = {"nyc_taxis": ["pickup", "dropoff"], "superstore": ["Order Date", "Ship Date"]}

_DIALECTS = {"superstore": {"sep": ";", "decimal": ",", "encoding": "cp1252", "dayfirst": True}}
_PERSONAL = {"superstore": ["Row ID", "Order ID", "Customer ID", "Customer Name"]}


def read(name: str) -> pd.DataFrame:
    """Without keys and personal columns, which a peer would copy."""
    path, dialect = DATA / "tables" / f"{name}.csv.gz", _DIALECTS.get(name, {})
    rows = pd.read_csv(
        path, skipinitialspace=True, na_values="?", parse_dates=TIMESTAMPS.get(name), **dialect
    )
    return rows.drop(columns=_PERSONAL.get(name, []))


def split(name: str, share: float = 0.8) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A table's rows in a fixed random order, cut in two."""
    rows = read(name).sample(frac=1, random_state=0, ignore_index=True)
    cut = round(share * len(rows))
    return rows[:cut], rows[cut:].reset_index(drop=True)
