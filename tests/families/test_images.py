"""Images, from an array to a model and back."""

import json
import math

import numpy as np
import polars as pl
import pytest

from densor.schemas.errors import InputError, TooLargeError
from densor.schemas.layout import OMITTED
from densor.schemas.options import TrainOptions
from densor.tables.image import dequantised
from densor.tables.inference import infer_table, load_table
from densor.tables.io.arrays import from_numpy
from densor.training.fit import fit

RECIPE = {
    "architecture": {"width": 16, "depth": 1, "monotone": (4, 4)},
    "schedule": {"steps": 120, "batch_size": 64},
}


def flat_images(count, shape):
    """Each image is one shade, with a little noise."""
    rng = np.random.default_rng(count)
    shade = rng.uniform(30, 220, (count, *[1] * len(shape)))
    return np.rint(shade + 3 * rng.standard_normal((count, *shape))).astype(np.uint8)


def trained(shape, **options):
    options = TrainOptions(family="nits-conv", recipe=RECIPE, **options)
    model = fit(flat_images(600, shape), options, valid=flat_images(100, shape))
    model.likelihood.programs.runner = model.likelihood.runner.eager()
    return model


@pytest.fixture(scope="module")
def grey():
    return trained((2, 3))


@pytest.fixture(scope="module")
def colour():
    return trained((2, 1, 3), types={"image": "real"})


@pytest.fixture(scope="module")
def table():
    return infer_table(from_numpy(flat_images(20, (2, 3))), TrainOptions())


def test_bits_per_dimension_come_near_the_generators(grey, colour):
    noise = 3 * math.sqrt(2 * math.pi * math.e)
    least = (math.log2(190 * math.sqrt(6)) + 5 * math.log2(noise)) / 6
    for model in grey, colour:
        assert least - 0.15 < model.card.metrics["bits_per_dimension"] < least + 0.5


def test_samples_have_the_shape_and_type_of_the_training_images(grey, colour):
    assert (drawn := grey.sample(5, seed=0, frame="numpy")).shape == (5, 2, 3)
    assert drawn.dtype == np.uint8
    assert (drawn := colour.sample(5, seed=0, frame="numpy")).shape == (5, 2, 1, 3)
    assert (drawn % 1).all()


def test_the_lower_half_is_completed_to_match_the_upper(grey):
    drawn = grey.sample(200, seed=0, given={"image": [[60, 61, 59], [None] * 3]}, frame="numpy")
    assert (drawn[:, 0] == [60, 61, 59]).all()
    assert abs(np.median(drawn[:, 1]) - 60) < 4


def test_a_prefix_is_scored_and_anything_else_refused(grey):
    scores = grey.score([{"image": [[60, 61, None], None]}, {"image": [[60, 200, None], None]}])
    assert scores["log_prob"][0] > scores["log_prob"][1] + 5
    assert scores["missing"][0].to_list() == ["image[0][2]", "image[1][0]", "image[1][1]", "image[1][2]"]
    gap = {"image": [[60, None, 59], [None] * 3]}
    with pytest.raises(InputError, match="in order"):
        grey.log_prob([gap])
    with pytest.raises(InputError, match="in order"):
        grey.sample(1, given=gap)


def test_the_next_pixel_has_a_conditional(grey):
    found = grey.conditional([{"image": [[150, 152, 149], None]}], targets=["image[1][0]"])
    assert found["image[1][0].mean"][0] == pytest.approx(150, abs=4)
    with pytest.raises(InputError, match="name a pixel"):
        grey.conditional([{}], targets=["image"])


def test_every_form_of_an_image_gives_the_same_cells(table):
    images = flat_images(3, (2, 3)).astype(float)
    images[2, 1] = np.nan
    records = [{"image": image} for image in json.loads(json.dumps(images.tolist()).replace("NaN", "null"))]
    expected = np.where(np.isnan(images), OMITTED, images).reshape(3, 6).T
    for cells in (
        table.parse(images),
        table.parse(images[..., None]),
        table.parse(records),
        table.parse(from_numpy(images)),
        table.parse(pl.DataFrame(records)),
        load_table(json.loads(table.model_dump_json())).parse(images),
    ):
        np.testing.assert_array_equal(cells, expected)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (
            {"image": [[1, 2], [3, 4]]},
            r"record 1, column 'image': .*\(2, 3\); expected a list of 3, got a list of 2",
        ),
        ({"image": 7}, "expected a list of 2, got 7"),
        ({"image": [[1, 2, "x"], [1, 2, 3]]}, "expected a number, got 'x'"),
        ({"image": [[1, 2, [3]], [1, 2, 3]]}, "expected a number"),
        ({"image": [[1, 2, math.inf], [1, 2, 3]]}, "finite"),
        ({"img": [[1, 2, 3], [1, 2, 3]]}, "did you mean 'image'"),
    ],
)
def test_a_bad_record_is_named(table, record, message):
    with pytest.raises(InputError, match=message):
        table.parse([record])


def test_bad_arrays_are_refused(table):
    with pytest.raises(InputError, match=r"images of shape \(2, 3\), got an array of shape \(4, 3, 2\)"):
        table.parse(np.zeros((4, 3, 2)))
    with pytest.raises(TooLargeError, match="4,096"):
        infer_table(from_numpy(np.zeros((5, 40, 40, 3))), TrainOptions())
    with pytest.raises(InputError, match="nits-conv takes images"):
        fit(np.random.default_rng(0).random((20, 3)), TrainOptions(family="nits-conv"))


def test_only_images_of_the_same_shape_may_succeed(table):
    assert table.refusals(table) == []
    assert table.refusals(infer_table(from_numpy(flat_images(20, (3, 2))), TrainOptions()))


def test_dequantising_stays_within_each_value():
    images = flat_images(50, (2, 2))
    noise = dequantised(from_numpy(images), TrainOptions(types={"*": "real"})).to_series().to_numpy() - images
    assert abs(noise).max() <= 0.5
    assert noise.std() == pytest.approx(12**-0.5, abs=0.03)
