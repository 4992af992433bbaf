"""Which rows are held out together."""

import numpy as np
import polars as pl
import pytest

from densor.schemas.options import TrainOptions
from densor.tables import splits
from densor.tables.inference import infer_table


@pytest.mark.parametrize(("batch", "are_together"), [(8, True), (1, False)])
def test_a_vendors_invoices_of_one_day_are_held_out_together_if_they_come_in_batches(batch, are_together):
    rng, batches = np.random.default_rng(0), 8000 // batch
    vendor, day = (rng.integers(count, size=batches).repeat(batch) for count in (150, 40))
    frame = pl.DataFrame({"site": [f"site {n}" for n in vendor], "day": np.datetime64("2024-01-01") + day})
    table = infer_table(frame, TrainOptions())
    is_held_out = splits.is_held_out(splits.places(table.columns, frame, None, seed=0))
    sides = frame.with_columns(side=is_held_out).group_by("site", "day").agg(pl.col("side").n_unique())
    assert (sides["side"].max() == 1) == are_together
    assert is_held_out.mean() == pytest.approx(splits.HELD_OUT_SHARE, abs=0.005)
