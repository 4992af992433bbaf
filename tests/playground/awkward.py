"""Text that must stay text in a page, a shell and a spreadsheet, and values that JavaScript would bend."""

import numpy as np
import polars as pl

KEY = "secret-key-0123456789"
MARKUP = "<img src=x onerror=alert(1)>"
SHELL = "it's $(touch made) `touch made` \\ !"
FORMULA = "=1+1"
LONG = 9_007_199_254_740_993


def awkward_table(rows=3000):
    rng = np.random.default_rng(0)
    seconds = 1_700_000_000 + rng.integers(0, 10**7, rows)
    moments = pl.Series((1000 * seconds).astype("datetime64[ms]"))
    return pl.DataFrame(
        {
            MARKUP: rng.choice([MARKUP, SHELL, FORMULA], rows),
            "account": rng.choice([LONG, LONG + 2], rows),
            "constructor": rng.poisson(3, rows),
            "at": moments,
            "day": moments.shuffle(1).dt.date(),
            "clock": moments.shuffle(2).dt.time(),
        }
    )
