"""People are found, never kept, and made up anew; and samples load where the real rows came from."""

import json
import logging
import sqlite3
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from faker import Faker
from stdnum import iban, luhn

import densor
from densor.schemas.options import TrainOptions
from densor.tables import splits
from densor.tables.inference import infer_table

PEOPLE, ROWS = 200, 3000
QUICK = {"schedule": {"steps": 150}}
PERSONAL = ["c1", "c2", "c3", "c4", "c5", "c6", "c7", "c8"]


def faked(locale, method, count=PEOPLE):
    faker = Faker(locale)
    faker.seed_instance(0)
    return [getattr(faker, method)() for _ in range(count)]


def kind_of(values, name="x", **options):
    rows = np.random.default_rng(0).integers(0, len(values), 8 * len(values))
    frame = pl.DataFrame({name: pl.Series(values)[rows], "amount": np.arange(len(rows)) % 7 + 0.5})
    table = infer_table(frame, TrainOptions(**options))
    return next(column.kind for column in (*table.left_out, *table.columns) if column.name == name)


@pytest.mark.parametrize(
    ("locales", "method"),
    [
        ("en_US de_DE es_MX pl_PL ru_RU zh_CN ja_JP tr_TR", "name"),
        ("en_US de_DE fr_FR pt_BR", "street_address"),
        ("en_US de_DE fr_FR pt_BR", "phone_number"),
        ("en_US it_IT nl_NL en_GB sv_SE", "ssn"),
        *(("de_DE", method) for method in ("first_name", "last_name", "email", "iban", "credit_card_number")),
        *(("en_US", method) for method in ("ipv4", "ipv6", "mac_address")),
    ],
)
def test_personal_values_are_found_under_any_header(locales, method):
    assert [locale for locale in locales.split() if kind_of(faked(locale, method)) != "personal"] == []


@pytest.mark.parametrize("method", ["country", "job", "color_name", "zipcode", "date", "state", "pricetag"])
def test_other_values_are_not(method):
    assert kind_of(faked("en_US", method)) != "personal"


@pytest.mark.parametrize(
    ("name", "is_personal"),
    [
        *((name, True) for name in ("customer_id", "Kundennummer", "num_client", "ACCOUNT", "客户编号")),
        *((name, False) for name in ("customer_age", "num_customers", "account_balance", "store_id")),
    ],
)
def test_short_numbers_go_by_their_header(name, is_personal):
    assert (kind_of(list(range(100, 300)), name) == "personal") == is_personal


def test_a_type_corrects_it_either_way():
    assert kind_of(list(range(100, 300)), types={"x": "personal"}) == "personal"
    assert kind_of(faked("en_US", "name", 20), types={"x": "category"}) == "category"


@pytest.fixture(scope="module")
def payments():
    """Headers that give nothing away. One customer alone buys from the florist, and always for 77.77."""
    rng = np.random.default_rng(0)
    methods = "name", "email", "phone_number", "street_address", "iban"
    cards = map(str, 4 * 10**14 + rng.integers(0, 10**14, PEOPLE))
    people = pl.DataFrame(
        {
            **{f"c{place}": faked("de_DE", method) for place, method in enumerate(methods, 1)},
            "c6": [int(card + luhn.calc_check_digit(card)) for card in cards],
            "c7": [f"Z{number:04}" for number in range(PEOPLE)],
            "c8": [date(1950, 1, 1) + timedelta(int(days)) for days in rng.choice(18_000, PEOPLE, False)],
            "tier": rng.choice(["gold", "silver", "plain"], PEOPLE),
            "age": rng.integers(18, 80, PEOPLE),
        }
    )
    who = np.r_[[0] * 60, rng.integers(1, PEOPLE, ROWS - 60)]
    shop = np.where(who == 0, "florist", rng.choice(["baker", "grocer"], ROWS))
    amount = np.where(who == 0, 77.77, rng.lognormal(3, 1, ROWS).round(2))
    return people[who].with_columns(shop=shop, amount=amount)


@pytest.fixture(scope="module")
def model(payments):
    return densor.fit(payments, recipe=QUICK)


def test_planted_people_are_nowhere(model, payments, tmp_path, caplog, monkeypatch):
    assert [column.name for column in model.table.left_out if column.kind == "personal"] == PERSONAL
    monkeypatch.setenv("DENSOR_CACHE_DIR", str(tmp_path / "graphs"))
    with caplog.at_level(logging.DEBUG):
        densor.save(model, "payments", registry=tmp_path)
        loaded = densor.load("payments", registry=tmp_path)
        answers = [
            loaded.sample(ROWS, seed=0).drop("c8"),
            loaded.conditional(payments.head(3), targets=["shop", "tier"]),
            loaded.score(payments.tail(20).with_columns(amount=1e6), explain=True),
        ]
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    everything = stored.decode(errors="replace") + json.dumps([f.to_dicts() for f in answers]) + caplog.text
    secrets = ["florist", *(str(value) for name in PERSONAL[:-1] for value in payments[name].unique())]
    assert not [secret for secret in secrets if secret in everything or json.dumps(secret) in everything]
    assert 77.77 not in model.table.describe()[-1]["point_masses"]


def test_made_up_people_repeat_keep_their_details_and_follow_the_seed(model, payments):
    drawn = model.sample(10_000, seed=1)
    assert drawn.schema == payments.schema
    assert drawn.equals(model.sample(10_000, seed=1))
    assert not set(drawn["c2"]) & set(model.sample(100, seed=2)["c2"])
    assert (
        drawn.select(*PERSONAL, "tier", "age").n_unique() == drawn["c2"].n_unique() == drawn["c6"].n_unique()
    )
    assert drawn.height / drawn["c2"].n_unique() == pytest.approx(ROWS / PEOPLE, rel=0.15)
    assert model.sample(40, seed=0)["c2"].n_unique() >= 10
    for card, account in drawn.select("c6", "c5").head(50).rows():
        assert luhn.is_valid(str(card)) and iban.is_valid(account, check_country=False)
    assert drawn["c7"].str.contains("^Z[0-9]{4}$").head(8000).all()


def test_one_persons_rows_are_held_out_together(model, payments):
    held_out = splits.is_held_out(splits.places((), payments, model.table.people_in(payments), seed=0))
    assert held_out.mean() == pytest.approx(0.1, abs=0.02)
    assert not set(payments.filter(held_out)["c2"]) & set(payments.filter(~held_out)["c2"])


def test_samples_load_into_the_sources_schema():
    rng, database = np.random.default_rng(0), sqlite3.connect(":memory:")
    frame = pl.DataFrame(
        {
            "ref": [f"T{number:05}" for number in range(ROWS)],
            "receipt": [f"R{number:07}" if number % 4 else None for number in rng.integers(10**7, size=ROWS)],
            "product": [f"P-{number:03}" for number in rng.zipf(1.3, ROWS) % 300],
            "colour": np.array(faked("en_US", "color_name", 400))[rng.zipf(1.3, ROWS) % 400],
            "remark": [sentence[:30] for sentence in faked("en_US", "sentence", ROWS)],
            "units": rng.integers(1, 9, ROWS),
        }
    )
    longest = frame["colour"].str.len_chars().max()
    database.executescript(f"""
        PRAGMA foreign_keys = ON;
        CREATE TABLE products (id TEXT PRIMARY KEY);
        CREATE TABLE sales (
            ref TEXT NOT NULL UNIQUE CHECK (length(ref) <= 6),
            receipt TEXT CHECK (length(receipt) <= 8),
            product TEXT NOT NULL REFERENCES products,
            colour TEXT NOT NULL CHECK (length(colour) <= {longest} AND colour != '<other>'),
            remark TEXT NOT NULL CHECK (length(remark) <= 30),
            units INTEGER NOT NULL
        );
    """)
    drawn = densor.fit(frame, recipe=QUICK).sample(20_000, seed=0)
    database.executemany("INSERT INTO products VALUES (?)", frame.select("product").unique().rows())
    database.executemany("INSERT INTO sales VALUES (?, ?, ?, ?, ?, ?)", [*frame.rows(), *drawn.rows()])
    assert database.execute("SELECT count(*) FROM sales").fetchone() == (ROWS + 20_000,)
    assert drawn["receipt"].is_null().mean() == pytest.approx(frame["receipt"].is_null().mean(), abs=0.02)
    database.close()
