"""A registry in a folder. Every change takes effect in one rename, so a crash leaves it whole.

Writers take turns under a file lock. Readers take no lock, so the folder may be mounted read-only.
"""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from densor.registry.backend import Backend
from densor.registry.names import LEDGER, Ledger, Listing
from densor.schemas.errors import RegistryError


class Folder(Backend):
    def __init__(self, root: Path) -> None:
        self.root: Path = root
        self._scratch = root / ".scratch"

    def folders(self, *names: str) -> list[str]:
        return [path.name for path in self.root.joinpath(*names).glob("*/")]

    def add(self, name: str, files: Mapping[str, bytes], promote: bool) -> int:
        with self._changing():
            draft = self._scratch / "version"
            draft.mkdir()
            for file, data in files.items():
                _write_synced(draft / file, data)
            _sync_folder(draft)
            (self.root / name).mkdir(exist_ok=True)
            listing = self.listing(name)
            # An alias skips versions that do not exist, so the last rename publishes both at once.
            self._write_ledger(name, listing.with_version(listing.next_version, promote))
            _publish(draft, self.root / name / str(listing.next_version))
            return listing.next_version

    def update(self, name: str, change: Callable[[Listing], Ledger]) -> None:
        with self._changing():
            listing = self.listing(name)
            if (ledger := change(listing)) != listing.ledger:
                self._write_ledger(name, ledger)

    def delete(self, name: str, choose: Callable[[Listing], int]) -> None:
        with self._locked():
            _publish(self.root / name / str(choose(self.listing(name))), self._scratch)

    def _write_ledger(self, name: str, ledger: Ledger) -> None:
        _write_synced(self._scratch / LEDGER, ledger.to_bytes())
        _publish(self._scratch / LEDGER, self.root / name / LEDGER)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """The lock, and a folder for drafts. Removal does without the folder, to work on a full disk."""
        with self._locked():
            self._scratch.mkdir()
            yield

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            with FileLock(self.root / ".lock"):
                shutil.rmtree(self._scratch, ignore_errors=True)  # What a killed writer left.
                try:
                    yield
                finally:
                    shutil.rmtree(self._scratch, ignore_errors=True)
        except OSError as error:
            raise RegistryError(f"cannot write to the registry {self.root}: {error.strerror}") from error


def _write_synced(path: Path, data: bytes) -> None:
    """Data must reach the disk before the rename that publishes it."""
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _sync_folder(path: Path) -> None:
    if os.name == "nt":  # Windows cannot open a folder.
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _publish(draft: Path, target: Path) -> None:
    """Moves a finished file or folder into place in one step."""
    draft.replace(target)
    _sync_folder(target.parent)
