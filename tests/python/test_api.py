"""`densor.fit`, `save` and `load`."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import densor


def test_every_public_name_imports():
    assert all(getattr(densor, name).__name__ == name for name in dir(densor))
    with pytest.raises(AttributeError):
        densor.train  # noqa: B018


def test_a_saved_model_loads_with_the_same_answers(tmp_path, penguins, penguins_model):
    assert densor.save(penguins_model, "p", tmp_path) == "p@1"
    assert densor.save(penguins_model, "p", tmp_path, promote=True) == "p@2"
    (tmp_path / "p/1/weights.safetensors").unlink()
    loaded = densor.load("p", registry=tmp_path)
    np.testing.assert_allclose(loaded.log_prob(penguins), penguins_model.log_prob(penguins), atol=1e-3)
    with pytest.raises(densor.NotFoundError):
        densor.load("p@3", registry=tmp_path)


@pytest.mark.parametrize(
    ("convert", "table", "vector"),
    [
        (pl.DataFrame.clone, pl.DataFrame, pl.Series),
        (pl.DataFrame.to_pandas, pd.DataFrame, pd.Series),
        (pl.DataFrame.to_arrow, pa.Table, pa.Array),
    ],
)
def test_results_are_the_callers_kind_of_frame(penguins, penguins_model, convert, table, vector):
    data = convert(penguins.head(5))
    assert isinstance(penguins_model.score(data), table)
    assert isinstance(penguins_model.conditional(data, targets=["sex"]), table)
    log_prob = penguins_model.log_prob(data)
    assert isinstance(log_prob, vector)
    np.testing.assert_allclose(log_prob, penguins_model.log_prob(penguins.head(5)))


def test_pandas_keeps_its_index(penguins, penguins_model):
    data = penguins.to_pandas().iloc[[9, 2, 200]]
    for result in (penguins_model.score(data), penguins_model.conditional(data, targets=["sex"])):
        assert result.index.tolist() == [9, 2, 200]


def test_fit_takes_the_options_of_train_and_can_inherit_them(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"till": rng.integers(40, size=2500), "fraud": np.arange(2500) < 100, "note": "a"})
    (tmp_path / "quick.toml").write_text("[schedule]\nsteps = 5\n")
    options = {"types": {"till": "category"}, "ignore": ["note"], "normal": {"fraud": False}}
    first = densor.fit(frame, recipe=tmp_path / "quick.toml", **options)
    second = densor.fit(frame.head(2300), inherit=first)
    assert (first.card.rows, second.card.rows) == (2400, 2200)
    assert [(column.name, column.kind) for column in second.table.columns] == [("till", "category")]
    assert second.card.options == first.card.options


def test_a_misspelt_option_is_refused(penguins):
    with pytest.raises(densor.InputError, match="max_tim"):
        densor.fit(penguins, max_tim=3)
