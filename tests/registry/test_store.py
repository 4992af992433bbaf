import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import densor
from densor.registry.store import Registry
from densor.registry.version import DOCUMENT, MANIFEST, WEIGHTS
from densor.schemas.errors import InputError, NotFoundError, RegistryError


@pytest.fixture
def registry(tmp_path, penguins_model):
    """Three versions, of which the first is live."""
    registry = Registry(tmp_path / "models")
    for _ in range(3):
        registry.register("penguins", penguins_model)
    return registry


def test_a_stored_model_scores_as_it_did(registry, penguins_model, penguins):
    assert registry.load("penguins@2", "cpu").score(penguins).equals(penguins_model.score(penguins))


def test_rollback_undoes_promotions_in_turn(registry):
    assert registry.resolve("penguins").version == 1
    for reference in ["penguins@3", "penguins@3", "penguins@2"]:
        registry.promote(reference)

    assert [registry.rollback("penguins").version for _ in range(2)] == [3, 1]
    with pytest.raises(RegistryError, match="no earlier version"):
        registry.rollback("penguins")


def test_aliases_move_independently(registry):
    registry.promote("penguins@2", alias="canary")

    assert registry.listing("penguins").aliases == {"live": 1, "canary": 2}
    assert registry.promote("penguins@canary").version == registry.resolve("penguins").version == 2


def test_a_removed_number_is_never_used_again(registry, penguins_model):
    registry.remove("penguins@3")

    assert registry.register("penguins", penguins_model).version == 4
    with pytest.raises(NotFoundError, match="it has 1, 2, 4, live"):
        registry.resolve("penguins@3")


def test_a_version_in_use_is_removed_only_by_force(registry):
    registry.promote("penguins@2")
    with pytest.raises(RegistryError, match="in use as penguins@live"):
        registry.remove("penguins@2")

    registry.remove("penguins@2", force=True)
    assert registry.resolve("penguins").version == 1


def test_a_version_that_would_reject_records_is_promoted_only_by_force(registry, penguins):
    fewer = penguins.select("species", "sex")
    registry.register("penguins", densor.fit(fewer, valid=fewer, recipe={"schedule": {"steps": 2}}))
    with pytest.raises(RegistryError, match=r"would reject records.*island"):
        registry.promote("penguins@4")

    assert registry.promote("penguins@4", force=True).live


def test_concurrent_writers_never_share_a_number(registry, penguins_model):
    with ThreadPoolExecutor(8) as pool:
        stored = pool.map(lambda _: Registry(registry.root).register("penguins", penguins_model), range(8))

    assert sorted(version.version for version in stored) == list(range(4, 12))


@pytest.mark.parametrize(
    "name", ["..", "../models/penguins", "/tmp", "a/b", ".scratch", "", "a\0", "a" * 300]
)
def test_a_name_cannot_leave_the_registry(registry, penguins_model, name):
    with pytest.raises(InputError):
        registry.register(name, penguins_model)
    with pytest.raises(NotFoundError):
        registry.resolve(name)


@pytest.mark.parametrize("file", [DOCUMENT, WEIGHTS, MANIFEST])
@pytest.mark.parametrize(
    "damage", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:-9])]
)
def test_a_damaged_version_neither_loads_nor_goes_live_but_can_be_removed(registry, file, damage):
    damage(registry.root / "penguins" / "2" / file)

    for use in (registry.load, registry.promote):
        with pytest.raises(RegistryError, match="penguins@2 is damaged"):
            use("penguins@2")
    registry.remove("penguins@2")
    assert registry.listing("penguins").versions == [1, 3]


def test_a_later_format_is_named(registry):
    path = registry.root / "penguins" / "1" / MANIFEST
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))

    with pytest.raises(RegistryError, match="has format 99"):
        registry.load("penguins")


def test_reading_creates_nothing(tmp_path):
    registry = Registry(tmp_path / "absent")
    with pytest.raises(NotFoundError):
        registry.promote("penguins@1")

    assert registry.list() == []
    assert not registry.root.exists()
