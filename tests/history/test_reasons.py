"""Reasons speak of an entity's history."""

from datetime import timedelta

import polars as pl
import pytest


@pytest.fixture(scope="module")
def past(march):
    """One honest customer's payments."""
    honest = march.filter(pl.col("is_fraud").sum().over("customer_id") == 0)
    return honest.filter(pl.col("customer_id") == honest["customer_id"].mode().sort()[0])


def texts(model, record, history):
    scores = model.score([record], explain=True, history=history)
    return [reason["text"] for reason in scores["reasons"][0]]


def next_payment(past, **changes):
    last = past.drop("payment_id", "is_fraud").row(-1, named=True)
    return last | {"time": last["time"] + timedelta(days=1)} | changes


def test_a_large_amount_is_set_against_the_usual_one(model, past):
    [first, *_] = texts(model, next_payment(past, amount=round(40 * past["amount"].median(), 2)), past)
    assert first.startswith("amount is") and "this customer_id's usual" in first


def test_a_burst_is_counted(model, past):
    record = next_payment(past)
    burst = [
        record | {"time": record["time"] - timedelta(minutes=minutes), "amount": record["amount"] + minutes}
        for minutes in range(1, 20)
    ]
    found = texts(model, record, pl.concat([past, pl.DataFrame(burst)], how="diagonal_relaxed"))
    assert any("this customer_id's events in the last" in text and " is 19" in text for text in found), found


def test_a_repeat_is_named(model, past):
    record = next_payment(past)
    copies = [record | {"time": record["time"] - timedelta(days=days, hours=1)} for days in range(0, 12, 3)]
    found = texts(model, record, pl.concat([past, pl.DataFrame(copies)], how="diagonal_relaxed"))
    assert any("repeats an earlier record" in text for text in found), found


def test_a_decimal_comma_is_read_beside_the_summaries(model, past):
    record = next_payment(past, amount="545,58")
    assert model.table.parse_together([record], [1])[model.table.index("amount"), 0] == 545.58
