"""Learn the distribution of a table, then score, condition and sample.

model = densor.fit(frame)
model.score(frame)

Each name is imported on first use, so the client and `densor --help` never load torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from densor.schemas.errors import (
    DensorError,
    InputError,
    NotFoundError,
    RegistryError,
    TooLargeError,
)

if TYPE_CHECKING:
    from densor.api import fit, load, save, scan
    from densor.client.connection import ServerError
    from densor.client.remote import Client, RemoteModel
    from densor.estimator import Imputer, OutlierDetector
    from densor.evaluation.report import Report, evaluate
    from densor.model import Model
    from densor.schemas.options import TrainOptions
    from densor.tables.io.sources import Source
    from densor.training.external import Blueprint

__all__ = [
    "Blueprint",
    "Client",
    "DensorError",
    "Imputer",
    "InputError",
    "Model",
    "NotFoundError",
    "OutlierDetector",
    "RegistryError",
    "RemoteModel",
    "Report",
    "ServerError",
    "Source",
    "TooLargeError",
    "TrainOptions",
    "evaluate",
    "fit",
    "load",
    "save",
    "scan",
]

_MODULES = {
    "fit": "api",
    "load": "api",
    "save": "api",
    "scan": "api",
    "ServerError": "client.connection",
    "Client": "client.remote",
    "RemoteModel": "client.remote",
    "Imputer": "estimator",
    "OutlierDetector": "estimator",
    "evaluate": "evaluation.report",
    "Report": "evaluation.report",
    "Model": "model",
    "Source": "tables.io.sources",
    "Blueprint": "training.external",
    "TrainOptions": "schemas.options",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'densor' has no attribute {name!r}")
        return getattr(import_module(f"densor.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
