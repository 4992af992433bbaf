"""A name's versions and aliases, and the references that point into them."""

import re
from dataclasses import dataclass

from pydantic import BaseModel

from densor.schemas.errors import InputError, NotFoundError

LIVE = "live"
LEDGER = "aliases.json"

NAME = re.compile(r"\w[\w.-]{0,63}")
ALIAS = re.compile(r"[A-Za-z][\w.-]{0,63}")
VERSION = re.compile(r"[1-9][0-9]{0,8}")


def check_name(name: str) -> None:
    """A name becomes a folder, so it may hold nothing that leads out of the registry."""
    if not NAME.fullmatch(name):
        raise InputError(f"{name!r} cannot name a model: use up to 64 letters, digits, '_', '-' and '.'")


def check_alias(alias: str) -> None:
    if not ALIAS.fullmatch(alias):
        raise InputError(
            f"{alias!r} cannot be an alias: use a letter, then letters, digits, '_', '-' and '.'"
        )


def split_reference(reference: str) -> tuple[str, str]:
    """`name@3` and `name@alias` as their two parts; `name` means `name@live`."""
    name, at, tag = reference.partition("@")
    return name, tag if at else LIVE


class Ledger(BaseModel):
    """The only file of a name that ever changes."""

    last: int = 0
    """The highest number given out, so that a removed version's number is never used again."""
    history: dict[str, list[int]] = {}
    """Each alias's versions, oldest first. The alias means the last of them whose folder exists."""
    hidden: list[int] = []
    """In a bucket: versions that are being written or deleted, or were left so by a crash."""
    marks: list[str] = []
    """In a bucket: a random word from each of the latest changes, by which a writer knows its own."""

    def changed(self, **fields: object) -> "Ledger":
        return self.model_copy(update=fields)

    def showing(self, version: int) -> "Ledger":
        return self.changed(hidden=[number for number in self.hidden if number != version])

    def to_bytes(self) -> bytes:
        return self.model_dump_json(exclude_defaults=True).encode()


@dataclass(frozen=True)
class Listing:
    """One name as it stood when it was read."""

    name: str
    versions: list[int]
    ledger: Ledger

    @property
    def next_version(self) -> int:
        return max([self.ledger.last, *self.versions]) + 1

    @property
    def aliases(self) -> dict[str, int]:
        return {alias: past[-1] for alias in self.ledger.history if (past := self.history(alias))}

    def history(self, alias: str) -> list[int]:
        return [version for version in self.ledger.history.get(alias, []) if version in self.versions]

    def candidates(self, tag: str) -> list[int]:
        """The version that a number or alias means, followed by those it meant before."""
        found = [version for version in self.versions if str(version) == tag] or self.history(tag)[::-1]
        if not found:
            known = ", ".join(map(str, [*self.versions[-10:], *self.aliases]))
            raise NotFoundError(f"{self.name} has no version or alias {tag[:64]!r}; it has {known}")
        return found

    def with_history(self, alias: str, versions: list[int]) -> Ledger:
        last = max([self.ledger.last, *versions])
        return self.ledger.changed(last=last, history=self.ledger.history | {alias: versions})

    def with_version(self, version: int, promote: bool) -> Ledger:
        """A new version goes live if asked to, or if nothing is live yet."""
        goes_live = promote or LIVE not in self.aliases
        ledger = self.with_history(LIVE, [*self.history(LIVE), version]) if goes_live else self.ledger
        return ledger.showing(version).changed(last=max(ledger.last, version))
