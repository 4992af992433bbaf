"""What a registry promises, in a folder and in a bucket."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import densor
from densor.registry.store import Registry
from densor.registry.version import DOCUMENT, MANIFEST, WEIGHTS
from densor.schemas.errors import InputError, NotFoundError, RegistryError


@pytest.fixture(params=["folder", "bucket"])
def address(request, tmp_path):
    return f"{tmp_path if request.param == 'folder' else request.getfixturevalue('bucket')}/models"


@pytest.fixture
def registry(address, penguins_model):
    """Three versions, of which the first is live."""
    registry = Registry(address)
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


def test_concurrent_writers_never_share_a_number_and_one_goes_live(address, penguins_model):
    with ThreadPoolExecutor(8) as pool:
        stored = list(pool.map(lambda _: Registry(address).register("penguins", penguins_model), range(8)))

    assert sorted(version.version for version in stored) == list(range(1, 9))
    assert Registry(address).listing("penguins").history("live") == [v.version for v in stored if v.live]
    assert sum(version.live for version in stored) == 1


def test_concurrent_promotions_are_all_kept(registry):
    aliases = [f"team{number}" for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda alias: registry.promote("penguins@2", alias), aliases))

    assert registry.listing("penguins").aliases == {"live": 1} | dict.fromkeys(aliases, 2)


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
    path.write_bytes(json.dumps(json.loads(path.read_bytes()) | {"format": 99}).encode())

    with pytest.raises(RegistryError, match="has format 99"):
        registry.load("penguins")


def test_reading_creates_nothing(address):
    registry = Registry(address)
    with pytest.raises(NotFoundError):
        registry.promote("penguins@1")

    assert registry.list() == []
    assert not list(
        registry.root.parent.iterdir() if isinstance(registry.root, Path) else registry.root.keys()
    )


@pytest.mark.parametrize(
    "address", ["gs://risk/models", "https://u:hunter2@risk/models", "s3://u:hunter2@risk/m"]
)
def test_an_address_that_cannot_be_used_is_no_folder(address):
    with pytest.raises(InputError, match="s3://") as refusal:
        Registry(address)
    assert "hunter2" not in str(refusal.value)
