"""Tables that break other tools, from a CSV file through training to scores, samples and JSON."""

import io
import json
import logging
import uuid
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import polars as pl
import pytest

import densor
from densor.queries.sample import Part
from densor.schemas.conditions import Conditions
from densor.schemas.errors import InputError
from densor.schemas.options import TrainOptions
from densor.tables.inference import infer_table
from densor.tables.io.reading import read_bytes

ROWS = 8000
ACCOUNTS = [9223372036854775801, 9223372036854775802, 1234567890123456789]
SECRET = "the one-off parcel"
QUICK = {"schedule": {"steps": 300}, "architecture": {"width": 64, "trunk": 32}}
FIRST_DAY = datetime(2024, 3, 4, tzinfo=UTC)


@pytest.fixture(scope="module")
def payments():
    rng = np.random.default_rng(0)
    status = rng.choice(["employed", "unemployed"], ROWS, p=[0.8, 0.2])
    return pl.DataFrame(
        {
            "id": [str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(ROWS)],
            "zip": rng.choice(["02116", "10001", "00501"], ROWS),
            "country": rng.choice(["NA", "US", "DE", "FR"], ROWS),
            "merchant": rng.choice(ACCOUNTS, ROWS),
            "note": [SECRET, *rng.choice(["gift wrap", "leave at door"], ROWS - 1)],
            "status": status,
            "employer": [rng.choice(["Acme", "Initech"]) if s == "employed" else None for s in status],
            "items": rng.poisson(3, ROWS),
            "refund": (rng.lognormal(3, 1.5, ROWS) * (rng.random(ROWS) < 0.11)).round(2),
            "amount": rng.lognormal(6, 1.2, ROWS).round(2),
            "fraud": (np.arange(ROWS) % 500 == 0).astype(int),
        }
    )


@pytest.fixture(scope="module")
def model(payments, tmp_path_factory):
    path = tmp_path_factory.mktemp("payments") / "payments.csv"
    payments.write_csv(path)
    return densor.fit(path, recipe=QUICK)


@pytest.fixture(scope="module")
def sample(model):
    return model.sample(50_000, seed=0)


@pytest.fixture(scope="module")
def trips():
    """Weekday office hours over eight weeks, written in three zones. Some trips have not ended."""
    rng = np.random.default_rng(0)
    rows = []
    for _ in range(3000):
        day = 7 * rng.integers(8) + rng.integers(5)
        start = FIRST_DAY + timedelta(days=int(day), seconds=int(rng.integers(9 * 3600, 17 * 3600)))
        end = start + timedelta(seconds=int(rng.exponential(600)))
        start, end = (t.astimezone(timezone(timedelta(hours=rng.choice([-5, 0, 5.5])))) for t in (start, end))
        rows.append({"start": start.isoformat(), "end": end.isoformat() if rng.random() < 0.9 else None})
    return pl.DataFrame(rows)


@pytest.fixture(scope="module")
def trips_model(trips):
    return densor.fit(trips, recipe=QUICK)


def as_json(model, n, **given):
    part = Part(n, seed=1)
    [draws] = model.draw(Conditions(given=given), [part])
    return json.loads(json.dumps(model.table.to_records(draws.cells, draws.origin), allow_nan=False))


def test_codes_survive_csv_training_sampling_and_json(model):
    records = as_json(model, 300)
    assert {record["zip"] for record in records} == {"02116", "10001", "00501"}
    assert {record["country"] for record in records} == {"NA", "US", "DE", "FR"}
    assert {record["merchant"] for record in records} == set(ACCOUNTS)
    assert not any(
        model.score(records)["unseen"].list.len().gt(0)
        & ~pl.Series([r["note"] not in ("gift wrap", "leave at door") for r in records])
    )


@pytest.mark.parametrize("copies", [1, 100])
def test_json_csv_and_arrow_give_one_answer(model, copies):
    expected = model.log_prob([{"items": 3, "employer": None, "zip": "02116"}])[0]
    arrow = io.BytesIO()
    pl.DataFrame({"zip": ["02116"] * copies, "items": 3.0, "employer": None}).write_ipc_stream(arrow)
    for data in (
        [{"zip": "02116", "employer": None, "items": 3.0}] * copies,
        read_bytes(b"employer,items,zip\n" + b",3,02116\n" * copies, "csv"),
        read_bytes(b"zip,items,employer\n" + b"02116,3.0,null\n" * copies, "csv"),
        read_bytes(arrow.getvalue(), "arrow"),
    ):
        np.testing.assert_allclose(model.log_prob(data), expected, atol=1e-5)
    with pytest.raises(InputError, match="did you mean 'items'"):
        model.log_prob(pl.DataFrame({"itmes": [3] * copies}))


def test_an_id_is_left_out_and_fifty_thousand_merchants_stay_cheap():
    numbers = np.random.default_rng(0).permutation(np.arange(250_000) % 50_000)
    ids = pl.int_range(len(numbers), eager=True).cast(pl.String).str.zfill(12)
    frame = pl.DataFrame(
        {"key": "123e4567-e89b-42d3-a456-" + ids, "merchant": "m" + pl.Series(numbers).cast(str)}
    )
    table = infer_table(frame, TrainOptions())
    assert [(column.name, column.kind) for column in table.left_out] == [("key", "id")]
    assert len(table.columns[0].labels) == 50_000
    assert table.layout[0].classes <= 256
    assert len(table.model_dump_json()) < 1_000_000


def test_samples_have_the_training_columns_and_fresh_ids(sample, payments):
    assert sample.schema == payments.schema
    assert sample["id"].n_unique() == sample.height
    assert not set(sample["id"]) & set(payments["id"])
    assert uuid.UUID(sample["id"][0]).version == 4


def test_mostly_zero_cents_keep_their_zeros_tail_and_decimals(sample, payments):
    drawn, real = sample["refund"], payments["refund"]
    assert (drawn == 0).mean() == pytest.approx((real == 0).mean(), abs=0.01)
    assert drawn.quantile(0.99) == pytest.approx(real.quantile(0.99), rel=0.25)
    assert all(len(repr(value).partition(".")[2]) <= 2 for value in drawn)
    assert 0 <= drawn.min() <= drawn.max() <= real.max()


def test_an_empty_cell_goes_with_its_cause(model, sample):
    assert (sample["employer"].is_null() == (sample["status"] == "unemployed")).mean() > 0.995
    given = model.sample(500, seed=0, given={"employer": None})
    assert given["employer"].null_count() == 500
    assert (given["status"] == "unemployed").mean() > 0.97


def test_a_rare_class_keeps_its_share_and_can_be_asked_for(model, sample):
    assert 0.001 < sample["fraud"].mean() < 0.003
    [draws] = model.draw(Conditions(given={"fraud": 1}), [Part(1000, seed=0)])
    assert draws.effective_sample_size >= 4000
    assert {record["fraud"] for record in as_json(model, 1000, fraud=1)} == {1}


def test_ranges_and_sets_hold_in_every_row(model):
    rows = model.sample(
        1000, seed=0, given={"amount": {"min": 5000, "max": 9000}, "country": {"in": ["NA", "DE"]}}
    )
    assert rows["amount"].is_between(5000, 9000).all()
    assert rows["amount"].n_unique() > 950
    assert set(rows["country"]) == {"NA", "DE"}
    for impossible in {"min": 9000, "max": 5000}, {"max": -1}, {"min": 1.001, "max": 1.002}:
        with pytest.raises(InputError):
            model.sample(10, seed=0, given={"amount": impossible})


def test_a_million_samples_are_finite_and_scoreable(model):
    extremes = [
        {"amount": 1e300},
        {"amount": {"min": 1e6}},
        {"items": 10**9, "fraud": 1},
        {"refund": {"max": -1}},
    ]
    samples = [model.sample(1000, seed=0, given=given, restrict=False) for given in extremes]
    rows = pl.concat([model.sample(996_000, seed=0, restrict=False), *samples])
    assert rows.select(pl.col(pl.Float64).is_finite().all(ignore_nulls=False)).row(0) == (True, True)
    assert np.isfinite(model.log_prob(rows).to_numpy()).all()


def test_a_value_seen_once_is_nowhere(model, sample, payments, tmp_path, caplog):
    with caplog.at_level(logging.DEBUG):
        densor.save(model, "payments", registry=tmp_path)
        assert model.score([{"note": SECRET}])["unseen"].to_list() == [["note"]]
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"gift wrap" in stored
    everything = stored.decode("latin-1") + sample.write_csv() + str(model.table.describe()) + caplog.text
    assert SECRET not in everything
    assert payments["id"][0] not in everything


def test_one_instant_scores_the_same_in_any_zone(trips_model):
    records = [
        {"start": "2024-03-12T10:00:00Z", "end": "2024-03-12T11:05:00+01:00"},
        {"start": "2024-03-11T23:00:00-11:00", "end": "2024-03-12 10:05:00 UTC"},
    ]
    assert trips_model.log_prob(records).n_unique() == 1


def test_start_comes_before_end_with_offsets_and_empty_cells(trips_model):
    rows = trips_model.sample(5000, seed=0)
    assert (rows["start"] <= rows["end"]).all()
    assert rows["end"].is_null().mean() == pytest.approx(0.1, abs=0.03)
    assert (rows["start"].dt.hour().is_between(9, 16) & (rows["start"].dt.weekday() <= 5)).mean() > 0.98


def test_a_fixed_end_draws_a_start_shortly_before_it(trips_model):
    rows = trips_model.sample(500, seed=0, given={"end": "2024-03-12T10:00:00Z"})
    assert (rows["end"] - rows["start"]).dt.total_seconds().median() == pytest.approx(
        600 * np.log(2), rel=0.3
    )


def test_a_narrow_range_of_ends_is_within_reach(trips_model):
    hour = datetime(2024, 3, 12, 10, tzinfo=UTC), datetime(2024, 3, 12, 11, tzinfo=UTC)
    rows = trips_model.sample(2000, seed=0, given={"end": {"min": str(hour[0]), "max": str(hour[1])}})
    assert rows["end"].is_between(*hour).all()
    assert (rows["start"] < hour[0]).mean() == pytest.approx(600 / 3600, abs=0.06)


def test_a_later_month_is_not_unusual_but_a_sunday_night_or_a_long_gap_is(trips_model):
    def trip(days, hours=11, minutes=7):
        start = FIRST_DAY + timedelta(days=days, hours=hours)
        return {"start": start.isoformat(), "end": (start + timedelta(minutes=minutes)).isoformat()}

    scores = trips_model.score([trip(22), trip(92), trip(722), trip(27, hours=3), trip(22, minutes=900)])
    assert scores["anomaly"].to_list() == [False, False, False, True, True]
    np.testing.assert_allclose(scores["risk"][:3], scores["risk"][0], atol=1e-3)
