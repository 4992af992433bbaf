"""Where a registry is kept. A folder and a bucket hold the same files, so one can be copied to the other.

penguins/aliases.json
penguins/1/{manifest.json, model.json, weights.safetensors}
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from pydantic import ValidationError

from densor.registry.names import LEDGER, VERSION, Ledger, Listing
from densor.schemas.errors import RegistryError
from densor.tables.io.addresses import AnyPath
from densor.tables.io.s3 import StoreError


class RegistryUnavailableError(RegistryError):
    """The store is down or refuses us. Unlike damage, this says nothing about any version."""


@contextmanager
def reporting_outage() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise RegistryUnavailableError(
            f"cannot use the registry at {error.filename}: {error.strerror}"
        ) from None


class Backend(ABC):
    """Each change happens wholly or not at all, and is decided on the latest listing."""

    root: AnyPath

    @abstractmethod
    def folders(self, *names: str) -> list[str]:
        """Those directly within the root, or within a folder of it."""

    @abstractmethod
    def add(self, name: str, files: Mapping[str, bytes], promote: bool) -> int:
        """Stores a version under a number that was never used, and returns it."""

    @abstractmethod
    def update(self, name: str, change: Callable[[Listing], Ledger]) -> None:
        """`change` may be called more than once."""

    @abstractmethod
    def delete(self, name: str, choose: Callable[[Listing], int]) -> None:
        """Removes the chosen version."""

    def numbers(self, name: str) -> list[int]:
        return sorted(int(folder) for folder in self.folders(name) if VERSION.fullmatch(folder))

    def has_version(self, name: str) -> bool:
        return bool(self.numbers(name))

    def listing(self, name: str) -> Listing:
        # The ledger is written before a folder appears, so reading it last never misses a first version.
        numbers = self.numbers(name)
        try:
            with reporting_outage():
                ledger = Ledger.model_validate_json((self.root / name / LEDGER).read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            ledger = Ledger()
        except (OSError, ValidationError) as error:
            raise RegistryError(f"{name}/{LEDGER} is unreadable: remove it and promote again") from error
        return Listing(name, [number for number in numbers if number not in ledger.hidden], ledger)
