"""A folder of named models. Every change takes effect in one rename, so a crash leaves it whole.

    penguins/aliases.json
    penguins/1/{manifest.json, model.json, weights.safetensors}

Writers take turns under a file lock. Readers take no lock, so the folder may be mounted read-only.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from densor.registry.disk import publish, write_synced
from densor.registry.names import (
    LEDGER,
    LIVE,
    NAME,
    Ledger,
    Listing,
    check_alias,
    check_name,
    split_reference,
    versions_in,
)
from densor.registry.version import StoredVersion, write_version
from densor.schemas.choices import Device
from densor.schemas.errors import NotFoundError, RegistryError

if TYPE_CHECKING:
    from densor.model import Model

__all__ = ["Listing", "Registry", "StoredVersion", "check_name"]


class Registry:
    """Immutable, numbered versions of each name, and the aliases that point at them."""

    def __init__(self, root: str | os.PathLike[str] = "models") -> None:
        self.root = Path(root)
        self._scratch = self.root / ".scratch"

    def names(self) -> list[str]:
        """Every name that has a version."""
        folders = sorted(self.root.glob("*/"))
        return [folder.name for folder in folders if NAME.fullmatch(folder.name) and versions_in(folder)]

    def list(self) -> list[Listing]:
        return [Listing.read(self.root / name) for name in self.names()]

    def listing(self, name: str) -> Listing:
        if NAME.fullmatch(name) and (listing := Listing.read(self.root / name)).versions:
            return listing
        known = ", ".join(self.names()[:20]) or "none"
        raise NotFoundError(
            f"no model named {name[:64]!r} in the registry {self.root.name!r}; it has {known}"
        )

    def open(self, listing: Listing, version: int) -> StoredVersion:
        return StoredVersion.open(
            self.root / listing.name / str(version), listing.aliases.get(LIVE) == version
        )

    def resolve(self, reference: str) -> StoredVersion:
        name, tag = split_reference(reference)
        listing = self.listing(name)
        return self.open(listing, listing.candidates(tag)[0])

    def load(self, reference: str, device: Device = "auto") -> "Model":
        return self.resolve(reference).load(device)

    def register(self, name: str, model: "Model", promote: bool = False) -> StoredVersion:
        """Stores the next version. It goes live if asked to, unchecked, or if nothing is live yet."""
        check_name(name)
        with self._changing():
            folder, draft = self.root / name, self._scratch / "version"
            write_version(draft, model)
            folder.mkdir(exist_ok=True)
            listing = Listing.read(folder)
            version = max([listing.ledger.last, *listing.versions]) + 1
            ledger = Ledger(last=version, history=listing.ledger.history)
            if promote or LIVE not in listing.aliases:
                ledger = listing.with_history(LIVE, [*listing.history(LIVE), version])
            # An alias skips versions that do not exist, so the last rename publishes both at once.
            self._write_ledger(name, ledger)
            publish(draft, folder / str(version))
            return self.resolve(f"{name}@{version}")

    def promote(self, reference: str, alias: str = LIVE, force: bool = False) -> StoredVersion:
        """Points an alias at a version. `force` accepts one that rejects records; never a damaged one."""
        check_alias(alias)
        self.resolve(reference)  # A mistyped reference must not create the registry.
        with self._changing():
            stored = self.resolve(reference)
            stored.verify()
            listing = self.listing(stored.name)
            history = listing.history(alias)
            if history[-1:] != [stored.version]:
                if history and not force:
                    self._check_successor(listing, history[-1], stored)
                self._write_ledger(stored.name, listing.with_history(alias, [*history, stored.version]))
            return self.resolve(str(stored))

    def rollback(self, name: str, alias: str = LIVE) -> StoredVersion:
        """Undoes the alias's last promotion."""
        self.listing(name)
        with self._changing():
            listing = self.listing(name)
            history = listing.history(alias)
            while history and history[-1] == listing.aliases[alias]:
                history.pop()
            if not history:
                raise RegistryError(f"{name}@{alias} has no earlier version to go back to")
            self.open(listing, history[-1]).verify()
            self._write_ledger(name, listing.with_history(alias, history))
            return self.resolve(f"{name}@{alias}")

    def remove(self, reference: str, force: bool = False) -> None:
        """Deletes a version, damaged or not. With `force`, an alias on it falls back to its last version."""
        name, tag = split_reference(reference)
        self.listing(name)
        with self._locked():
            listing = self.listing(name)
            version = listing.candidates(tag)[0]
            aliases = [alias for alias, target in listing.aliases.items() if target == version]
            if aliases and not force:
                raise RegistryError(
                    f"{name}@{version} is in use as {name}@{aliases[0]}: promote another, or pass --force"
                )
            publish(self.root / name / str(version), self._scratch)

    def _check_successor(self, listing: Listing, current: int, successor: StoredVersion) -> None:
        newer, refusals = successor.table(), []
        with suppress(RegistryError):  # A damaged version accepts nothing, so anything may replace it.
            refusals = self.open(listing, current).table().refusals(newer)
        if refusals:
            raise RegistryError(
                f"{successor} would reject records that version {current} accepts "
                f"({'; '.join(refusals)}): pass --force to promote it anyway"
            )

    def _write_ledger(self, name: str, ledger: Ledger) -> None:
        write_synced(self._scratch / LEDGER, ledger.model_dump_json().encode())
        publish(self._scratch / LEDGER, self.root / name / LEDGER)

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
