"""The base of what a model stores as JSON."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict

Document = dict[str, Any]
"""Part of a stored model, as JSON holds it."""


class Frozen(BaseModel):
    """Pydantic's own copies and comparisons would take in cached properties. These use the fields alone."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    def changed(self, **changes: Any) -> Self:
        return type(self)(**{name: getattr(self, name) for name in type(self).model_fields} | changes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.model_dump() == other.model_dump()
