"""A model gives the same scores in another process, and inside another tool's package."""

import multiprocessing

import joblib
import pandas as pd
import pytest
from joblib.externals.loky import get_reusable_executor

import densor


@pytest.fixture(scope="module")
def rows(penguins):
    return penguins.to_pandas().iloc[::10]


def test_in_joblib(penguins_model, rows, tmp_path):
    joblib.dump(penguins_model, tmp_path / "model.joblib")
    model = joblib.load(tmp_path / "model.joblib")
    try:
        [scores] = joblib.Parallel(n_jobs=2)([joblib.delayed(model.score)(rows)])
    finally:
        get_reusable_executor(reuse=True).shutdown()
    pd.testing.assert_frame_equal(scores, penguins_model.score(rows))


def test_in_multiprocessing(penguins_model, rows):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        scores = pool.apply(penguins_model.score, [rows])
    pd.testing.assert_frame_equal(scores, penguins_model.score(rows))


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_forked_process_is_told_to_spawn(penguins_model, penguins):
    with (
        multiprocessing.get_context("fork").Pool(1) as pool,
        pytest.raises(densor.DensorError, match="spawn"),
    ):
        pool.apply_async(penguins_model.score, [penguins.to_pandas()]).get(timeout=60)


@pytest.mark.filterwarnings("ignore::UserWarning:mlflow")
def test_as_an_mlflow_pyfunc(penguins_model, rows, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    import mlflow.pyfunc

    class Scorer(mlflow.pyfunc.PythonModel):
        def load_context(self, context):
            self.model = densor.load("penguins", context.artifacts["registry"])

        def predict(self, context, model_input: pd.DataFrame, params=None):
            return self.model.score(model_input)

    densor.save(penguins_model, "penguins", registry := tmp_path / "models")
    package = tmp_path / "package"
    mlflow.pyfunc.save_model(
        package, python_model=Scorer(), artifacts={"registry": str(registry)}, pip_requirements=[]
    )
    registry.rename(tmp_path / "gone")
    pd.testing.assert_frame_equal(mlflow.pyfunc.load_model(package).predict(rows), penguins_model.score(rows))
