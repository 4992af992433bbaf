from pathlib import Path

import pytest

from densor.schemas.errors import InputError
from densor.training.recipes import load_recipe

RECIPES = Path(__file__).parents[2] / "models" / "recipes"
TEXT = """# For the café's orders
family = "nits"
ignore = ["größe"]

[architecture]
monotone = [8, 8]

[schedule]
steps = 300
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_only_what_the_file_says_is_set(tmp_path, encoding, newline):
    (tmp_path / "r.toml").write_text(TEXT, encoding, newline=newline)
    assert load_recipe(tmp_path / "r.toml").model_dump(exclude_unset=True) == {
        "family": "nits",
        "ignore": ("größe",),
        "recipe": {"architecture": {"monotone": (8, 8)}, "schedule": {"steps": 300}},
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[schedule]\nstep = 3", "no setting 'schedule.step'; did you mean 'schedule.steps'"),
        ("width = 3", "no setting 'width'; did you mean 'architecture.width'"),
        ("[schedule]\nseed = 3", "did you mean 'seed'"),
        ("[architecure]\nwidth = 3", "did you mean 'architecture'"),
        ("[architecture]\nwidth = 0", "architecture.width = 0: .*greater than"),
        ("[architecture]\nwidth = 1000000", "architecture.width = 1000000: .*less than"),
        ("[architecture]\nmonotone = []", "architecture.monotone = .*at least 1"),
        ("[schedule]\nlearning_rate = inf", "schedule.learning_rate = inf: .*finite"),
        ("family = 'maid'", "family = 'maid': .*'made'"),
        ("family = nade", "is not TOML: .*line 1"),
    ],
)
def test_a_fault_is_named_in_one_line(tmp_path, text, message):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(InputError, match=message) as caught:
        load_recipe(tmp_path / "r.toml")
    assert "r.toml" in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"cannot read recipe .*No such file"):
        load_recipe(tmp_path / "r.toml")


def test_every_shipped_recipe_is_for_the_family_in_its_name():
    families = {path.stem: load_recipe(path).family for path in RECIPES.glob("*.toml")}
    assert families
    assert families == {stem: stem.partition("-")[2] for stem in families}
