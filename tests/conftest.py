import os

import pytest

from densor.examples import PENGUINS
from densor.schemas.options import TrainOptions
from densor.tables.io.reading import read_table


@pytest.fixture(scope="session", autouse=True)
def _own_graph_cache(tmp_path_factory):
    """Exported graphs are shared by the whole run, servers included, and never with the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        if "DENSOR_CACHE_DIR" not in os.environ:
            patch.setenv("DENSOR_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def penguins():
    """The bundled table, with numbers as numbers and empty cells as null."""
    import polars as pl

    return pl.read_csv(PENGUINS, null_values="NA")


@pytest.fixture(scope="session")
def penguins_model():
    from densor.training.fit import fit

    return fit(read_table(PENGUINS), TrainOptions(recipe={"schedule": {"steps": 150}}, device="cpu"))
