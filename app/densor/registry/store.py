"""Named models, in a folder or in an object store."""

from pathlib import Path
from typing import TYPE_CHECKING

from densor.registry.backend import Backend, RegistryUnavailableError
from densor.registry.bucket import Bucket
from densor.registry.disk import Folder
from densor.registry.names import LIVE, NAME, Ledger, Listing, check_alias, check_name, split_reference
from densor.registry.version import StoredVersion, version_files
from densor.schemas.choices import Device
from densor.schemas.errors import NotFoundError, RegistryError
from densor.tables.io.addresses import Address, locate

if TYPE_CHECKING:
    from densor.model import Model

__all__ = ["Listing", "Registry", "RegistryUnavailableError", "StoredVersion", "check_name"]


class Registry:
    """Immutable, numbered versions of each name, and the aliases that point at them."""

    def __init__(self, root: Address = "models") -> None:
        self.root = locate(root)
        self._backend: Backend = Folder(self.root) if isinstance(self.root, Path) else Bucket(self.root)

    def names(self) -> list[str]:
        """Every name that has a version."""
        folders = sorted(self._backend.folders())
        return [name for name in folders if NAME.fullmatch(name) and self._backend.has_version(name)]

    def list(self) -> list[Listing]:
        return [self._backend.listing(name) for name in self.names()]

    def listing(self, name: str) -> Listing:
        if NAME.fullmatch(name) and (listing := self._backend.listing(name)).versions:
            return listing
        # A database URL in the wrong place on the command line arrives here, cut off at its `@`.
        shown = name[:64].partition(":")[0] + ":..." * (":" in name)
        known = ", ".join(self.names()[:20]) or "none"
        raise NotFoundError(f"no model named {shown!r} in the registry {self.root.name!r}; it has {known}")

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
        return self.resolve(f"{name}@{self._backend.add(name, version_files(model), promote)}")

    def promote(self, reference: str, alias: str = LIVE, force: bool = False) -> StoredVersion:
        """Points an alias at a version. `force` accepts one that rejects records; never a damaged one."""
        check_alias(alias)
        chosen = self.resolve(reference)

        def change(listing: Listing) -> Ledger:
            stored = self.open(listing, listing.candidates(str(chosen.version))[0])
            stored.verify()
            history = listing.history(alias)
            if history[-1:] == [stored.version]:
                return listing.ledger
            if history and not force:
                self._check_successor(listing, history[-1], stored)
            return listing.with_history(alias, [*history, stored.version])

        self._backend.update(chosen.name, change)
        return self.resolve(str(chosen))

    def rollback(self, name: str, alias: str = LIVE) -> StoredVersion:
        """Undoes the alias's last promotion."""

        def change(listing: Listing) -> Ledger:
            history = listing.history(alias)
            while history and history[-1] == listing.aliases[alias]:
                history.pop()
            if not history:
                raise RegistryError(f"{name}@{alias} has no earlier version to go back to")
            self.open(listing, history[-1]).verify()
            return listing.with_history(alias, history)

        self._backend.update(self.listing(name).name, change)
        return self.resolve(f"{name}@{alias}")

    def remove(self, reference: str, force: bool = False) -> None:
        """Deletes a version, damaged or not. With `force`, an alias on it falls back to its last version."""
        name, tag = split_reference(reference)

        def choose(listing: Listing) -> int:
            version = listing.candidates(tag)[0]
            aliases = [alias for alias, target in listing.aliases.items() if target == version]
            if aliases and not force:
                raise RegistryError(
                    f"{name}@{version} is in use as {name}@{aliases[0]}: promote another, or pass --force"
                )
            return version

        self._backend.delete(self.listing(name).name, choose)

    def _check_successor(self, listing: Listing, current: int, successor: StoredVersion) -> None:
        try:
            table = self.open(listing, current).table()
        except RegistryUnavailableError:
            raise
        except RegistryError:
            return  # A damaged version accepts nothing, so anything may replace it.
        if refusals := table.refusals(successor.table()):
            raise RegistryError(
                f"{successor} would reject records that version {current} accepts "
                f"({'; '.join(refusals)}): pass --force to promote it anyway"
            )
