"""Builds options and requests from a caller's arguments, with errors of our own."""

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from densor.schemas.errors import InputError

Schema = TypeVar("Schema", bound=BaseModel)


def checked(schema: type[Schema], /, **fields: Any) -> Schema:
    """The first fault becomes a one-line `InputError`."""
    try:
        return schema(**fields)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(fault["msg"].removeprefix("Value error, "), fault["loc"], fault["type"]) from None
