"""A registry in an object store, which has no locks and no renaming.

Every change takes effect in one conditional write of the ledger, and starts again if another came first.
A version's objects are written and deleted while the ledger hides it.
"""

import random
import secrets
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from densor.registry.backend import Backend, RegistryUnavailableError, reporting_outage
from densor.registry.names import LEDGER, Ledger, Listing
from densor.schemas.errors import RegistryError
from densor.tables.io.s3 import ConflictError, S3Path

_ATTEMPTS = 50
_PAUSE_SECONDS = 0.02
_KEPT_MARKS = 64


class Bucket(Backend):
    def __init__(self, root: S3Path) -> None:
        self.root: S3Path = root

    def folders(self, *names: str) -> list[str]:
        with reporting_outage():
            return (self.root / "/".join(names) if names else self.root).folders()

    def has_version(self, name: str) -> bool:
        try:
            return bool(self.listing(name).versions)
        except RegistryUnavailableError:
            raise
        except RegistryError:  # One damaged ledger must not hide the other names.
            return super().has_version(name)

    def add(self, name: str, files: Mapping[str, bytes], promote: bool) -> int:
        def reserve(listing: Listing) -> Ledger:
            number = listing.next_version
            return listing.ledger.changed(last=number, hidden=[*listing.ledger.hidden, number])

        version = self._swap(name, reserve).last
        folder = self.root / name / str(version)
        with reporting_outage():
            _check_conditional_writes(folder / "probe")
            for file, data in files.items():
                (folder / file).write_bytes(data)
        self._swap(name, lambda listing: listing.with_version(version, promote))
        return version

    def update(self, name: str, change: Callable[[Listing], Ledger]) -> None:
        self._swap(name, change)

    def delete(self, name: str, choose: Callable[[Listing], int]) -> None:
        def hide(listing: Listing) -> Ledger:
            last = listing.next_version - 1
            return listing.ledger.changed(last=last, hidden=[*listing.ledger.hidden, choose(listing)])

        version = self._swap(name, hide).hidden[-1]
        folder = self.root / name / str(version)
        with reporting_outage():
            for file in list(folder.keys()):
                (folder / file).unlink()
        self._swap(name, lambda listing: listing.ledger.showing(version))

    def _swap(self, name: str, change: Callable[[Listing], Ledger]) -> Ledger:
        """Returns the ledger that it wrote."""
        path, mark = self.root / name / LEDGER, secrets.token_hex(4)
        ledger = Ledger()
        with reporting_outage():
            for attempt in range(_ATTEMPTS):
                condition = {"IfNoneMatch": "*"}
                with suppress(FileNotFoundError):
                    condition = {"IfMatch": path.tag()}
                listing = self.listing(name)
                # If an answer is lost, the client sends the write again and sees a conflict with itself.
                if mark in listing.ledger.marks:
                    return ledger
                ledger = change(listing).changed(marks=[*listing.ledger.marks[1 - _KEPT_MARKS :], mark])
                with suppress(ConflictError, FileNotFoundError):
                    path.write_bytes(ledger.to_bytes(), **condition)
                    return ledger
                time.sleep(_PAUSE_SECONDS * attempt * random.SystemRandom().random())
        raise RegistryError(f"too many others are changing {name}; try again")


def _check_conditional_writes(probe: S3Path) -> None:
    """Some stores accept a condition and ignore it. Two trainers could then be given one number."""
    probe.write_bytes(b"")
    try:
        for condition in ({"IfNoneMatch": "*"}, {"IfMatch": '"0"'}):
            with suppress(ConflictError):
                probe.write_bytes(b"", **condition)
                raise RegistryError(
                    f"the store of {probe.bucket!r} ignores conditional writes, which a registry needs"
                )
    finally:
        with suppress(OSError):  # A trainer may have no right to delete.
            probe.unlink()
