"""How well answers to different queries agree: log p(A) + log p(B | A) against log p(A, B).

python -m benchmarks.consistency

Each answer is normalised by construction, but only training makes the two sides equal.
"""

import numpy as np
import polars as pl

import densor
from benchmarks.common import DATA, show
from densor.schemas.layout import OMITTED
from densor.tables.io.reading import read_table

TABLES = ("adult_train", "nyc_taxis", "magic")


def gaps(name: str):
    """For each held-out row, with A a random half of the columns."""
    frame = read_table(DATA / "tables" / f"{name}.csv.gz").sample(fraction=1, shuffle=True, seed=0)
    frame = frame.drop(pl.selectors.by_name("pickup", "dropoff", require_all=False))
    model = densor.fit(frame[frame.height // 5 :])
    likelihood, cells = model.likelihood, model.parse(frame[: frame.height // 5])
    first = np.random.default_rng(0).random(cells.shape) < 0.5
    rest = likelihood.conditional(model.table.encode(cells), first, ~first).value
    return likelihood.log_prob(np.where(first, cells, OMITTED)) + rest - likelihood.log_prob(cells)


if __name__ == "__main__":
    found = {name: gaps(name) for name in TABLES}
    rows = [
        [name, *(f"{x:.2f}" for x in (gap.mean(), *np.quantile(abs(gap), [0.5, 0.95])))]
        for name, gap in found.items()
    ]
    show("Gap in nats", ["table", "mean", "median size", "95th percentile of size"], rows)
