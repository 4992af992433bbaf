import shutil

import httpx
import pytest

from densor.registry.store import Registry
from tests.servers import running
from tests.service import traffic


@pytest.fixture(scope="session")
def other_model(penguins):
    """The same columns as `penguins_model`, with other weights."""
    import densor

    recipe = {"schedule": {"steps": 10}, "architecture": {"width": 16, "trunk": 8, "depth": 1}}
    return densor.fit(penguins[::2], valid=penguins[1::2], recipe=recipe, device="cpu")


@pytest.fixture(scope="session")
def records(penguins):
    return penguins.drop_nulls().to_dicts()


@pytest.fixture(scope="session")
def stocked(tmp_path_factory, penguins_model):
    """A registry with one version of `penguins`, which no test changes."""
    registry = Registry(tmp_path_factory.mktemp("models"))
    registry.register("penguins", penguins_model)
    return registry.root


@pytest.fixture
def registry(stocked, tmp_path):
    """A copy that a test may change."""
    return Registry(shutil.copytree(stocked, tmp_path / "models"))


@pytest.fixture(params=["express", "gateway"])
def transport(request, monkeypatch):
    """Runs a test through each transport. The express lane leaves a path with an escape to the gateway."""
    if request.param == "gateway":
        send = httpx.Client.send

        def send_escaped(client, request, **options):
            request.url = request.url.copy_with(
                raw_path=traffic.routed(request.url.raw_path.decode()).encode()
            )
            return send(client, request, **options)

        monkeypatch.setattr(
            traffic, "routed", lambda path: f"/%{ord(path[1]):x}{path[2:]}" if path[1:] else path
        )
        monkeypatch.setattr(httpx.Client, "send", send_escaped)
    return request.param


@pytest.fixture(scope="session")
def server(stocked):
    with running(stocked) as server:
        yield server
        assert [line for line in server.logs() if line["level"] == "error"] == []
