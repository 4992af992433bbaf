"""The service on a registry in an object store."""

import signal

from densor.registry.store import Registry
from tests.servers import eventually, running
from tests.service.traffic import problem
from tests.stores import bucket, store  # noqa: F401


def test_it_follows_the_store_and_outlasts_its_freezing(store, bucket, penguins_model):  # noqa: F811
    def version(model=None):
        return server.http.post("/sample", json={"model": model}).raise_for_status().json()["version"]

    registry = Registry(f"{bucket}/models")
    for _ in range(3):
        registry.register("penguins", penguins_model)
    with running(f"{bucket}/models") as server:
        registry.promote("penguins@2")
        eventually(lambda: version() == 2)

        store.process.send_signal(signal.SIGSTOP)
        try:
            eventually(lambda: version() == 2 and server.metric("densor_registry_up") == 0)
            assert (version(), version("penguins@1")) == (2, 1)
            assert all(
                server.http.get(path).is_success for path in ("/readyz", "/models", "/models/penguins")
            )
            assert (
                problem(server.http.post("/sample", json={"model": "penguins@3"}), 503)["type"] == "not_ready"
            )
        finally:
            store.process.send_signal(signal.SIGCONT)

        registry.promote("penguins@3")
        eventually(lambda: version() == 3)
        assert server.metric("densor_refused_versions_total") == 0
