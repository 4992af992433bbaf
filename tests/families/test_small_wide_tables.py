import numpy as np
import pytest

from densor.schemas.layout import Variable
from densor.schemas.options import TrainOptions
from densor.training.fit import fit
from densor.training.sizing import folds_to_train


@pytest.mark.parametrize(
    ("variables", "rows", "folds"), [(64, 1999, 5), (65, 1999, 1), (65, 800, 2), (65, 300, 5), (500, 30, 5)]
)
def test_a_wide_table_trains_only_the_folds_that_calibration_needs(variables, rows, folds):
    assert folds_to_train(tuple(Variable(index, 2) for index in range(variables)), rows) == folds


def test_p_values_from_fewer_folds_hold_for_the_final_density():
    rng = np.random.default_rng(0)
    rows = rng.random((3400, 66)) < rng.choice([0.25, 0.75], (3400, 1))
    options, seen = TrainOptions(recipe={"architecture": {"width": 32}, "schedule": {"steps": 100}}), []
    model = fit(rows[:1400], options, on_progress=lambda progress: seen.append(progress.fraction))

    assert 200 < model.card.metrics["held_out_rows"] < 360
    assert seen == sorted(seen)
    assert seen[-1] == pytest.approx(1)
    assert (model.score_cells(model.parse(rows[1400:])).p_value <= 0.1).mean() == pytest.approx(0.1, abs=0.05)
