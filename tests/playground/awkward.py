"""Text that must stay text in a page, a shell and a spreadsheet, and values that JavaScript would bend."""

from datetime import date

import numpy as np
import polars as pl

KEY = "secret-key-0123456789"
MARKUP = "<img src=x onerror=alert(1)>"
SHELL = "it's $(touch made) `touch made` \\ !"
FORMULA = "=1+1"
LONG = 9_007_199_254_740_993
QUICK = {"architecture": {"width": 16, "depth": 1, "trunk": 16}, "schedule": {"steps": 30}}


def awkward_table(rows=3000):
    rng = np.random.default_rng(0)
    seconds = 1_700_000_000 + rng.integers(0, 10**7, rows)
    moments = pl.Series((1000 * seconds).astype("datetime64[ms]"))
    return pl.DataFrame(
        {
            MARKUP: rng.choice([MARKUP, SHELL, FORMULA], rows),
            "batch": rng.choice([LONG, LONG + 2], rows),
            "constructor": rng.poisson(3, rows),
            "at": moments,
            "day": moments.shuffle(1).dt.date(),
            "clock": moments.shuffle(2).dt.time(),
        }
    )


def scales_table(rows=3000):
    """Columns that are hard to put on an axis, and a sum."""
    rng = np.random.default_rng(0)
    days = pl.Series((19_676 + rng.integers(0, 100, (2, rows))).ravel().astype("datetime64[D]"))
    net, tax = rng.integers(100, 9000, rows), rng.integers(0, 900, rows)
    return pl.DataFrame(
        {
            "dose": rng.normal(2e-5, 3e-6, rows),
            "trace": rng.normal(3e-12, 4e-13, rows),
            "latitude": rng.normal(40.7512, 0.0004, rows).round(6),
            "seen": 1000 * (1_700_000_000 + rng.integers(0, 10**7, rows)),
            "booked": days[:rows].dt.to_string("%Y%m%d").cast(int),
            "closed": days[rows:].scatter(range(0, rows, 4), date(9999, 12, 31)),
            "net": net,
            "tax": tax,
            "gross": net + tax,
        }
    )
