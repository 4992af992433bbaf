"""Drawn histories."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal


@pytest.fixture(scope="module")
def drawn(model):
    return model.sample(4000, seed=1)


def per_customer(rows):
    amount = pl.col("amount").log().sub(pl.col("amount").log().mean().over("shop"))
    return (
        rows.with_columns(size=amount)
        .group_by("customer_id")
        .agg(pl.len(), pl.col("size").mean(), pl.col("card_country", "terminal_id").n_unique())
    )


def test_histories_are_whole_in_order_and_of_new_customers(drawn, march):
    assert drawn.height == 4000 and not set(drawn["customer_id"]) & set(march["customer_id"])
    assert drawn["customer_id"].rle().len() == drawn["customer_id"].n_unique()
    assert drawn.select((pl.col("time").diff().over("customer_id") >= pl.duration(seconds=0)).all()).item()
    assert drawn["time"].is_between(march["time"].min(), march["time"].max()).all()


def test_customers_have_the_real_lengths_and_habits(drawn, march):
    real, made = per_customer(march), per_customer(drawn)
    assert made["len"].mean() == pytest.approx(real["len"].mean(), rel=0.25)
    # Rows that were drawn alone would give every customer about the same mean.
    assert made["size"].std() > 0.6 * real["size"].std()
    assert made["card_country"].max() == 1
    assert made["terminal_id"].sum() < 0.6 * drawn.height


def test_the_seed_fixes_them_and_conditions_hold(model, drawn):
    assert_frame_equal(model.sample(4000, seed=1), drawn)
    rows = model.sample(200, seed=2, given={"channel": "online", "amount": {"max": 100}})
    assert set(rows["channel"]) == {"online"} and rows["amount"].max() <= 100
