from datetime import datetime

import pytest

from tests.anomaly.orders import orders, quick_fit


@pytest.fixture(scope="session")
def orders_model():
    return quick_fit(orders(3000, seed=0), steps=400, valid=orders(4000, seed=1))


@pytest.fixture(scope="session")
def new_orders():
    return orders(6000, seed=2)


@pytest.fixture
def usual():
    return {
        "height": 1.76,
        "country": "US",
        "sex": "male",
        "role": "husband",
        "age": 45,
        "amount": 20.0,
        "refunds": 0,
        "placed": datetime(2024, 2, 14, 12),
        "weight": 76.0,
    }
