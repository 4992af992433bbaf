"""A change that is killed, or that meets a full disk, happens wholly or not at all."""

import subprocess
import sys
from pathlib import Path

import pytest

from densor.registry.store import Registry

BEFORE = {"penguins": ([1, 2, 3], {"live": 2})}
AFTER = {
    "first": BEFORE | {"new": ([1], {"live": 1})},
    "train": {"penguins": ([1, 2, 3, 4], {"live": 4})},
    "promote": {"penguins": ([1, 2, 3], {"live": 3})},
    "rollback": {"penguins": ([1, 2, 3], {"live": 1})},
    "remove": {"penguins": ([1, 3], {"live": 1})},
}


@pytest.fixture(scope="module")
def wreckage(tmp_path_factory, penguins_model):
    registry, folder = Registry(tmp_path_factory.mktemp("models")), tmp_path_factory.mktemp("wreckage")
    for promote in (False, True, False):
        registry.register("penguins", penguins_model, promote)
    subprocess.run(
        [sys.executable, Path(__file__).with_name("interrupt.py"), registry.root, folder], check=True
    )
    return folder


def state_of(registry):
    for listing in registry.list():
        for version in listing.versions:
            registry.open(listing, version).verify()
    return {listing.name: (listing.versions, listing.aliases) for listing in registry.list()}


@pytest.mark.parametrize("change", AFTER)
def test_the_registry_opens_whole_and_takes_the_next_change(wreckage, penguins_model, change):
    registries = [Registry(path) for path in (wreckage / change).iterdir()]
    states = [state_of(registry) for registry in registries]

    assert all(state in (BEFORE, AFTER[change]) for state in states)
    assert BEFORE in states and AFTER[change] in states
    for registry, state in zip(registries, states, strict=True):
        assert registry.register("penguins", penguins_model).version > max(state["penguins"][0])
        assert registry.listing("penguins").aliases == state["penguins"][1]
        assert not (registry.root / ".scratch").exists()


def test_removal_works_on_a_full_disk(wreckage):
    assert state_of(Registry(wreckage / "remove" / "fill_disk_at-0"))["penguins"][0][:2] == [1, 3]
