from typing import NamedTuple

import pytest

from densor.cli.main import run
from densor.registry.store import Registry
from tests.stores import bucket, postgres_url, store

__all__ = ["bucket", "postgres_url", "store"]


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def densor(tmp_path, monkeypatch, capsys):
    """Runs a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments, status=0):
        with pytest.raises(SystemExit) as exit:
            run([str(argument) for argument in arguments])
        result = Result(exit.value.code, *capsys.readouterr())
        assert result.status == status, result
        return result

    return call


@pytest.fixture
def refused(densor):
    """The one line that a failing command prints."""

    def call(*arguments):
        [line] = densor(*arguments, status=1).err.splitlines()
        assert line.startswith("error: ")
        return line

    return call


@pytest.fixture
def registry(tmp_path, penguins_model):
    """The default registry of the command's folder, holding `penguins`."""
    registry = Registry(tmp_path / "models")
    registry.register("penguins", penguins_model)
    return registry
