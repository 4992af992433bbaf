"""What history needs of a store: under each key, a list of pieces that grows at its end and expires."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from densor.schemas.errors import DensorError

Stored = list[bytes]

TIMEOUT_SECONDS = 2.0


class HistoryUnavailableError(DensorError):
    """The store cannot be used just now."""


class Rewrite(NamedTuple):
    """One piece, or none, in place of a key's first pieces."""

    key: int
    old: Stored
    new: bytes


class Store(Protocol):
    """Each call is atomic, has lasted once it returns, and may come from any thread or process."""

    def append(self, pieces: Mapping[int, bytes], seconds: float) -> list[Stored]:
        """Adds each piece that is not empty, to expire after `seconds`, and returns all of each key's."""

    def rewrite(self, rewrites: Sequence[Rewrite], seconds: float) -> bool:
        """Passes over a key that no longer starts with the old pieces, and says whether none did so."""

    def holding(self, needle: bytes) -> Iterator[list[int]]:
        """The keys with these bytes in a piece, a short search at a time."""

    def claim(self, fingerprint: bytes) -> bytes:
        """Records the fingerprint unless the store has one, and returns the one that it has."""

    def sweep(self) -> None:
        """Deletes some of what has expired. It fails if the store is down."""

    def scrub(self) -> None:
        """Removes what was deleted from the store's own logs too."""
