"""Builds options and requests from a caller's arguments, with errors of our own."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from densor.schemas.errors import InputError, Location

Schema = TypeVar("Schema", bound=BaseModel)


def checked(schema: type[Schema], /, **fields: Any) -> Schema:
    """The first fault becomes a one-line `InputError`."""
    try:
        return schema(**fields)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(fault["msg"].removeprefix("Value error, "), fault["loc"], fault["type"]) from None


@contextmanager
def located(loc: Location) -> Iterator[None]:
    """Says where in the request an error about one value arose."""
    try:
        yield
    except InputError as error:
        raise InputError(error.msg, loc, error.type) from None
