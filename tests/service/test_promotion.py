"""The server follows the registry, and never serves a bad version."""

import hashlib
import itertools
import json
import os
import pickle
import shutil
import statistics

import pytest
import safetensors.torch

import densor
from densor.registry.names import LEDGER, Ledger
from densor.registry.store import Registry
from densor.registry.version import MANIFEST, WEIGHTS
from densor.schemas.errors import RegistryError
from tests.servers import eventually, running
from tests.service.traffic import NO_STORE, about, connections, encoded, problem, reply_on, under_load


def forge(stored, weights):
    """Replaces a version's weights, with a checksum to match."""
    (stored.path / WEIGHTS).write_bytes(weights)
    checksums = stored.manifest.sha256 | {WEIGHTS: hashlib.sha256(weights).hexdigest()}
    (stored.path / MANIFEST).write_text(
        stored.manifest.model_copy(update={"sha256": checksums}).model_dump_json()
    )


def force_live(registry, history):
    """Promotes without the registry's checks."""
    draft = registry.root / "draft"
    draft.write_text(Ledger(history={"live": history}).model_dump_json())
    draft.replace(registry.root / "penguins" / LEDGER)


def roll_back_during_a_load(registry, model):
    """The server reads the weights from a pipe, so its load cannot end before the rollback."""
    stored = registry.register("penguins", model)
    pipe, weights = stored.path / WEIGHTS, (stored.path / WEIGHTS).read_bytes()
    pipe.unlink()
    os.mkfifo(pipe)
    force_live(registry, [1, stored.version])
    with pipe.open("wb") as file:
        registry.rollback("penguins")
        file.write(weights)
    return stored.version


def version_served(server, model="penguins"):
    return server.http.post("/sample", json={"model": model}).json().get("version")


def test_promotion_rollback_and_a_truncated_version_under_load(
    registry, penguins_model, other_model, records
):
    def ask():
        answer = server.http.post("/log_prob", json={"records": records[:1]}, headers=NO_STORE)
        return answer.raise_for_status().json()

    registry.register("penguins", other_model)
    truncated = registry.register("penguins", other_model).path / WEIGHTS
    truncated.write_bytes(truncated.read_bytes()[:-100])
    with running(registry.root) as server, under_load(ask, clients=1) as answers:
        registry.promote("penguins@2")
        eventually(lambda: answers and answers[-1]["version"] == 2)
        registry.rollback("penguins")
        eventually(lambda: answers[-1]["version"] == 1)
        with pytest.raises(RegistryError, match="checksum"):
            registry.promote("penguins@3", force=True)
        force_live(registry, [1, 3])
        eventually(lambda: server.metric("densor_refused_versions_total"))

        assert version_served(server) == version_served(server, "penguins@live") == 1
        assert "checksum" in problem(server.http.post("/sample", json={"model": "penguins@3"}), 503)["msg"]

        withdrawn = roll_back_during_a_load(registry, other_model)
        assert version_served(server, f"penguins@{withdrawn}") == withdrawn
        assert [line["version"] for line in server.logs() if line.get("reference") == "penguins"] == [1, 2, 1]

    expected = {1: penguins_model.log_prob(records[:1])[0], 2: other_model.log_prob(records[:1])[0]}
    assert [a["results"][0]["log_prob"] for a in answers] == about([expected[a["version"]] for a in answers])


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_registry_from_empty_to_damaged(tmp_path, penguins_model):
    registry, sprung = Registry(tmp_path / "models"), tmp_path / "sprung"
    with running(registry.root) as server:
        assert problem(server.http.get("/readyz"), 503)
        assert problem(server.http.post("/sample", json={}), 503)["type"] == "not_ready"
        assert server.http.get("/healthz").is_success

        registry.register("penguins", penguins_model)
        eventually(lambda: server.http.get("/readyz").is_success)

        workshop = Registry(tmp_path / "workshop")
        forge(workshop.register("pickled", penguins_model), pickle.dumps(Trap(sprung)))
        tensors = penguins_model.dump()[1]
        broken = {
            name: x * float("nan") if "density" in name and x.is_floating_point() else x
            for name, x in tensors.items()
        }
        forge(workshop.register("nan", penguins_model), safetensors.torch.save(broken))
        (workshop.register("altered", penguins_model).path / "model.json").write_text(json.dumps({}))
        (workshop.register("unlisted", penguins_model).path.with_name(LEDGER)).write_text("{")
        for name in workshop.names():
            (workshop.root / name).rename(registry.root / name)
            assert problem(server.http.post("/sample", json={"model": name}), 503)["type"] == "damaged"

        assert not sprung.exists()
        assert version_served(server) == 1
        assert "penguins" in [model["name"] for model in server.http.get("/models").json()["models"]]
        assert (
            "name a model"
            in eventually(lambda: server.http.post("/sample", json={}).json().get("detail"))[0]["msg"]
        )

        shutil.rmtree(registry.root / "penguins")
        eventually(lambda: server.http.post("/sample", json={"model": "penguins"}).status_code == 404)


def test_the_default_is_never_evicted_and_outlasts_a_copy_over_its_files(registry):
    for name in ("second", "third"):
        shutil.copytree(registry.root / "penguins", registry.root / name)
    registry.register("penguins", registry.load("penguins"), promote=True)
    manifest = registry.root / "penguins" / "2" / MANIFEST
    with running(registry.root, default_model="penguins", max_models=2) as server:
        for name in ("second", "third", "second"):
            assert version_served(server, name) == 1
            assert server.http.get("/readyz").is_success

        manifest.write_bytes(b"")  # As `cp` leaves it for a moment.
        assert version_served(server, "penguins@live") == version_served(server) == 2


def test_memory_levels_off_over_100_000_requests_and_50_reloads(tmp_path, penguins):
    narrow, registry, memory = penguins.select("body_mass_g"), Registry(tmp_path), []
    model = densor.fit(narrow, valid=narrow, recipe={"schedule": {"steps": 2}}, device="cpu")
    registry.register("penguins", model)
    masses = itertools.count()
    with running(registry.root, max_models=2, cache_mb=1) as server, connections(server, 100) as opened:
        for _ in range(50):
            version = registry.register("penguins", model, promote=True).version
            for path in ["/log_prob"] * 16 + ["/%6cog_prob"] * 4:  # The express lane, then the gateway.
                for connection in opened:
                    connection.sendall(
                        encoded(path, {"records": [{"body_mass_g": next(masses)}]}, cached=True)
                    )
                assert all(reply_on(connection)[0] == 200 for connection in opened)
            eventually(lambda version=version: version_served(server) == version)
            memory.append(server.memory_mb())

    assert statistics.median(memory[-10:]) < statistics.median(memory[15:25]) + 15, memory
