"""Relations are found, kept in samples, solved in conditionals, and flagged when broken."""

from datetime import date

import numpy as np
import polars as pl
import pytest

import densor
from densor.schemas.options import TrainOptions
from densor.tables.inference import infer_table

ROWS = 3000


def facts(columns):
    return {
        fact["text"]: fact["share"]
        for fact in infer_table(pl.DataFrame(columns), TrainOptions()).describe_facts()
    }


@pytest.fixture(scope="module")
def invoices():
    rng = np.random.default_rng(0)
    item, units = rng.integers(0, 400, ROWS), rng.integers(1, 20, ROWS)
    price = rng.lognormal(3, 1, 400).round(2)[item]
    net = (units * price).round(2)
    tax = (net * rng.choice([0.07, 0.19], ROWS)).round(2)
    total, method = (net + tax).round(2), rng.choice(["card", "cash"], ROWS)
    day = pl.Series(np.datetime64("2023-01-01") + rng.integers(0, 700, ROWS))
    return pl.DataFrame(
        {
            "total": total,
            "sku": [f"S{number}" for number in item],
            "aisle": [f"aisle {number % 7}" for number in item],
            "weight": (item % 20 + rng.normal(0, 0.5, ROWS)).round(1),
            "units": units,
            "price": price,
            "net": net,
            "tax": tax,
            "paid": np.where(rng.random(ROWS) < 0.9, total, (total * rng.random(ROWS)).round(2)),
            "method": method,
            "network": [rng.choice(["Visa", "Amex"]) if way == "card" else None for way in method],
            "booked": day,
            "period_end": day.dt.month_end(),
            "d": day.dt.day().shuffle(0).clip(1, 28 + 3 * (np.arange(ROWS) % 2)),
            "m": 2 - np.arange(ROWS) % 2,
        }
    )


@pytest.fixture(scope="module")
def model(invoices):
    return densor.fit(invoices, recipe={"schedule": {"steps": 400}})


def test_they_are_found_and_put_in_words(model):
    assert {fact["text"]: round(fact["share"], 1) for fact in model.table.describe_facts()} == {
        "sku fixes aisle": 1,
        "sku fixes price": 1,
        "net = units * price": 1,
        "tax = (0.07 or 0.19) * net": 1,
        "total = net + tax": 1,
        "paid = total": 0.9,
        "network is empty exactly when method is cash": 1,
        "d, m make a date": 1,
    }


def test_they_are_found_among_scattered_empty_cells(invoices):
    rng = np.random.default_rng(0)
    holed = invoices.select(pl.when(pl.Series(rng.random(ROWS) > 0.15)).then(n) for n in invoices.columns)
    found = facts(holed)
    assert {"sku fixes aisle", "net = units * price", "total = net + tax"} <= found.keys()


@pytest.mark.parametrize(
    "given", [{}, {"network": None}, {"total": "a real one"}, {"aisle": "aisle 3", "paid": {"min": 100}}]
)
def test_samples_keep_them(model, invoices, given):
    if "total" in given:
        given = invoices.filter(pl.len().over("sku") >= 5).select("sku", "total").row(0, named=True)
    drawn = model.sample(300 if given else 5000, seed=0, given=given)
    known = drawn.join(invoices.select("sku", true_aisle="aisle", true_price="price").unique(), on="sku")
    assert known.height == drawn.height
    assert known["aisle"].equals(known["true_aisle"]) and known["price"].equals(known["true_price"])
    np.testing.assert_allclose(drawn["net"], drawn["units"] * drawn["price"], atol=1e-6)
    np.testing.assert_allclose(drawn["total"], drawn["net"] + drawn["tax"], atol=1e-6)
    assert (drawn["network"].is_null() == (drawn["method"] == "cash")).all()
    assert (drawn["period_end"] == drawn["period_end"].dt.month_end()).all()
    assert drawn.filter(m=2)["d"].le(29).all()
    if not given:
        assert (drawn["paid"] == drawn["total"]).mean() == pytest.approx(
            (invoices["paid"] == invoices["total"]).mean(), abs=0.015
        )
        assert drawn["total"].median() == pytest.approx(invoices["total"].median(), rel=0.15)


def test_every_label_of_a_long_vocabulary_depends_on_the_other_columns(model):
    drawn = model.sample(5000, seed=0)
    expected = drawn["sku"].str.strip_prefix("S").cast(int) % 20
    assert np.corrcoef(expected, drawn["weight"])[0, 1] > 0.85


def test_conditionals_solve_them(model, invoices):
    rows = invoices.filter(pl.len().over("sku") >= 5).head(5)
    for name in "total", "net", "units", "price":
        answer = model.conditional(rows.drop(name), targets=[name], quantiles=[0.1, 0.9])
        assert answer[f"{name}.q0.1"].to_list() == answer[f"{name}.q0.9"].to_list() == rows[name].to_list()
    assert model.conditional({"net": 100.0, "total": 107.0}, targets=["tax"])["tax.q0.5"][0] == 7


@pytest.mark.parametrize(("name", "value"), [("total", 0.5), ("aisle", "aisle 6"), ("network", "Visa")])
def test_a_record_that_breaks_one_is_flagged(model, invoices, name, value):
    rows = invoices.filter(pl.len().over("sku") >= 5, pl.col("aisle") != "aisle 6", method="cash").head(20)
    changed = pl.col(name) + value if isinstance(value, float) else pl.lit(value)
    assert model.score(rows.with_columns(changed.alias(name)))["anomaly"].all()
    assert model.score(rows)["anomaly"].mean() <= 0.1


def test_other_kinds():
    rng = np.random.default_rng(1)
    price, off = rng.lognormal(4, 1, ROWS).round(2), rng.choice([0, 10, 25], ROWS)
    start, nights, heat = (
        pl.Series(np.datetime64("2023-01-01") + rng.integers(0, 700, ROWS)),
        rng.integers(1, 40, ROWS),
        rng.normal(size=ROWS),
    )
    found = facts(
        {
            "price": price,
            "off": off,
            "due": (price * (1 - off / 100)).round(2),
            "fee": (0.029 * price + 0.3).round(2),
            "start": start,
            "end": start.to_numpy() + nights,
            "nights": nights,
            "weekday": start.dt.strftime("%A"),
            "celsius": heat,
            "fahrenheit": 1.8 * heat + 32,
        }
    )
    assert found == {
        "due = price - 0.01 * price * off": 1,
        "fee = 0.029 * price + 0.3": 1,
        "nights = end - start in days": 1,
        "weekday is the weekday of start": 1,
        "fahrenheit = 1.8 * celsius + 32": 1,
    }


@pytest.mark.parametrize(("seed", "rows"), [(0, 40), (1, 300), (2, 3000)])
def test_independent_columns_have_none(seed, rows):
    rng = np.random.default_rng(seed)
    draws = [
        lambda: rng.poisson(3, rows),
        lambda: rng.poisson(0.05, rows),
        lambda: rng.lognormal(2, 1, rows).round(2) * (rng.random(rows) < 0.3),
        lambda: rng.integers(1, 32, rows),
        lambda: rng.integers(1, 13, rows),
        lambda: rng.normal(size=rows),
        lambda: rng.choice(["a", "b", None], rows, p=[0.9, 0.05, 0.05]).tolist(),
        lambda: [date(2024, 1, day) for day in rng.integers(1, 32, rows)],
    ]
    assert facts({f"c{index}": draws[index % len(draws)]() for index in range(32)}) == {}
