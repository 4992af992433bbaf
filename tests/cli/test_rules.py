import polars as pl
import pytest

from densor.cli.conditions import parse_conditions
from densor.schemas.errors import InputError
from densor.schemas.options import TrainOptions
from densor.tables.inference import infer_table

ROWS = pl.DataFrame({"net-price": [2.5, 4.0], "units": [2, 3], "off": [0.1, 0.5], "total due": [4.5, 7.0]})
TABLE = infer_table(ROWS, TrainOptions())


def holds(text):
    [rule] = parse_conditions(TABLE, [], [text], None, unrestricted=False).rules
    return TABLE.comparison(rule).holds(TABLE.parse(ROWS)).tolist()


def test_a_rule_takes_sums_products_and_brackets():
    assert holds("total due == net-price*units * (1 - off)") == [True, False]
    assert holds("-UNITS + total due/2 >= 5e-1") == [False, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("units / off < 1", "divides only"),
        ("(units < 1", "never closed"),
        ("units + < 1", "joined by"),
        ("unts < 1", "did you mean"),
    ],
)
def test_a_bad_rule_says_why(text, message):
    with pytest.raises(InputError, match=message):
        holds(text)
