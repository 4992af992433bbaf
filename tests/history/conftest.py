from datetime import date

import pytest

import densor
from densor.examples.payments import payments

OPTIONS = {"entity": ["customer_id", "terminal_id"], "label": "is_fraud", "label_delay": "2d"}


@pytest.fixture(scope="package")
def march():
    return payments(date(2025, 3, 1), 5000)


@pytest.fixture(scope="package")
def april():
    return payments(date(2025, 3, 29), 5000)


@pytest.fixture(scope="package")
def model(march):
    return densor.fit(march, **OPTIONS, recipe={"schedule": {"steps": 300}, "architecture": {"width": 64}})


@pytest.fixture(scope="package")
def registry(model, tmp_path_factory):
    densor.save(model, "payments", path := tmp_path_factory.mktemp("events"))
    return path
