"""The scikit-learn estimators."""

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from densor import Imputer, OutlierDetector

TINY = {"architecture": {"width": 8, "depth": 1, "trunk": 4, "components": 2}, "schedule": {"steps": 2}}
QUICK = {"schedule": {"steps": 60}}


@parametrize_with_checks([OutlierDetector(alpha=0.1, recipe=TINY), Imputer(recipe=TINY)])
def test_scikit_learns_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # Without it, the array API check skips itself.
    check(estimator)


def test_in_a_pipeline_it_flags_about_alpha_and_finds_what_is_odd_only_together():
    rng = np.random.default_rng(0)
    train, test = (rng.normal(size=(3000, 1)) + 0.1 * rng.normal(size=(3000, 2)) for _ in range(2))
    pipeline = make_pipeline(StandardScaler(), OutlierDetector(alpha=0.05, recipe=QUICK)).fit(train)
    assert 0.02 < (pipeline.predict(test) == -1).mean() < 0.09
    assert pipeline.predict([[0.5, 0.5], [1.0, -1.0]]).tolist() == [1, -1]
    assert pipeline[-1].sample(7, random_state=0).shape == (7, 2)


def test_a_data_frame_goes_in_as_it_is(penguins):
    frame = penguins.to_pandas()
    detector = OutlierDetector(recipe=TINY).fit(frame)
    assert (detector.predict(frame) == -1).tolist() == detector.model_.score(frame)["anomaly"].tolist()
    sample = detector.sample(5, random_state=1)
    assert list(sample.columns) == list(frame.columns)
    pd.testing.assert_frame_equal(sample, detector.sample(5, random_state=1))
