"""`densor scan` and `densor.scan`."""

import io
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import densor as library
from densor.training import fit as training
from densor.training.sizing import size

ROWS, WRONG = 400, 123
QUICK = {"schedule": {"steps": 80}}


@pytest.fixture
def parcels(densor, monkeypatch):
    """Postage follows weight, but for one parcel."""

    def quick_size(layout, rows, options):
        return size(layout, rows, options.model_validate({"recipe": QUICK}))

    monkeypatch.setattr(training, "size", quick_size)
    rng = np.random.default_rng(0)
    weight = rng.uniform(1, 20, ROWS).round(1)
    postage = (3 + weight + rng.normal(0, 0.3, ROWS)).round(2)
    weight[WRONG], postage[WRONG] = 2, 21
    frame = pl.DataFrame(
        {
            "parcel_id": [f"P{row:04}" for row in range(ROWS)],
            "depot": rng.choice(["north", "south", "west"], ROWS),
            "weight": weight,
            "postage": postage,
        }
    )
    frame.write_csv("parcels.csv")
    return frame


def entries(out):
    return [line for line in out.splitlines() if ". Row " in line]


def test_a_wrong_row_comes_first_and_every_row_is_written(densor, parcels):
    out = densor("scan", "parcels.csv", "--top", 3, "--alpha", 0.1, "-o", "out.parquet").out
    first, *others = entries(out)
    assert first.startswith(f"1. Row {WRONG + 1}, parcel_id P{WRONG:04}: risk ")
    assert len(others) == 2
    record, reason, *_ = out.split(first)[1].strip().splitlines()
    assert record == f"depot={parcels['depot'][WRONG]}, weight=2.0, postage=21.0"
    assert reason.strip().startswith(("weight is 2;", "postage is 21;"))
    written = pl.read_parquet("out.parquet")
    assert written["parcel_id"].equals(parcels["parcel_id"])
    assert written["rank"].drop_nulls().sort().to_list() == [1, 2, 3]
    assert written["reasons"].is_not_null().equals(written["anomaly"])
    assert not Path("models").exists()
    # The rows were trained on, and are flagged as often as new ones would be.
    assert 0.09 <= written["anomaly"].mean() <= 0.13
    np.testing.assert_allclose(10 ** -written["risk"].to_numpy(), written["p_value"], rtol=1e-5)


def test_labelled_rows_are_not_listed_and_one_like_them_is(densor, parcels):
    is_fraud = (pl.col("depot") == "west") & (pl.col("weight") > 17)
    frame = parcels.filter(pl.int_range(ROWS) != WRONG).with_columns(is_fraud=is_fraud)
    unreported, *reported = frame["is_fraud"].arg_true()
    frame[unreported, "is_fraud"] = False
    frame.write_csv("parcels.csv")
    result = densor("scan", "parcels.csv", "--label", "is_fraud", "--top", 5, "-o", "-")
    written = pl.read_csv(io.StringIO(result.out))
    assert f"The {len(reported)} rows that are labelled already" in result.err
    assert "likely to be labelled" in entries(result.err)[0]
    assert written.filter("is_fraud")["rank"].is_null().all()
    assert written["risk"][unreported] >= written.filter(~pl.col("is_fraud"))["risk"].top_k(5).min()


def test_the_library_folds_repeats_and_keeps_a_column_named_like_a_score(parcels):
    frame = parcels.rename({"depot": "risk"}).drop("parcel_id")
    frame = pl.concat([frame, frame[[WRONG] * 2]])
    scanned = library.scan(frame.to_pandas(), top=2)
    assert_frame_equal(pl.from_pandas(scanned[frame.columns]), frame)
    first = scanned[scanned["densor_rank"] == 1]
    assert (first["postage"].item(), first["densor_look_alikes"].item()) == (21, 2)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--top", 0], "top"),
        (["--alpha", 2], "alpha"),
        (["--history", "parcels.csv"], "--entity"),
        (["-o", "out.docx"], "out.docx"),
        (["--label", "fraud"], "no column 'fraud'"),
    ],
)
def test_a_mistake_is_refused(refused, parcels, arguments, words):
    assert words in refused("scan", "parcels.csv", *arguments)
