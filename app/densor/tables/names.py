"""Matches the names that a source gives its columns to those that a model knows."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Sequence

from densor.schemas.errors import InputError, Location
from densor.tables.text.spelling import folded, shown


class Names:
    """Case, spaces, punctuation and how accents are stored do not count, unless they tell names apart."""

    def __init__(self, known: Sequence[str]) -> None:
        self.known = known
        self._exact = set(known)
        uses = Counter(map(_bare, known))
        self._by_bare = {_bare(name): name for name in known if uses[_bare(name)] == 1}

    def find(self, name: str) -> str | None:
        return name if name in self._exact else self._by_bare.get(_bare(name))

    def match(self, names: Sequence[str]) -> dict[str, str]:
        """The known name for each of a table's columns that has one. The others are extra.

        An extra column that looks like a missing one is more likely a slip, and is refused.
        """
        if list(names) == [f"x{index}" for index in range(len(self.known))] and self._exact.isdisjoint(names):
            return dict(zip(names, self.known, strict=True))  # A matrix has its columns in their order.
        matched = {name: name for name in names if name in self._exact}
        if len(matched) == len(names):
            return matched
        missing = self._exact - matched.keys()
        for name in names:
            if name not in matched and (known := self.find(name)) in missing:
                if known in matched.values():
                    raise InputError(f"two columns could be {known!r}; remove one")
                matched[name] = known
        missing -= set(matched.values())
        for name in names:
            if name not in matched and (not matched or _nearest(name, missing)):
                raise unknown_column(name, missing)
        return matched


def _bare(name: str) -> str:
    return re.sub(r"[\s_.-]+", "", folded(str(name)[:1000]))


def _nearest(name: str, names: Collection[str]) -> str | None:
    known = {folded(known): known for known in names}
    nearest = difflib.get_close_matches(folded(str(name)[:200]), known, n=1)
    return known[nearest[0]] if nearest else None


def unknown_column(name: str, names: Collection[str], loc: Location = ()) -> InputError:
    ordered = sorted(names) if isinstance(names, set) else list(names)
    listed = ", ".join(ordered[:20]) + ", ..." * (len(names) > 20)
    advice = f"did you mean {near!r}?" if (near := _nearest(name, names)) else f"the columns are {listed}"
    return InputError(f"no column named {shown(name)}; {advice}", loc, "unknown_column")
