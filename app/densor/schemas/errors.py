"""Every error that Densor raises on purpose."""

Location = tuple[str | int, ...]


class DensorError(Exception):
    """Something the caller can put right. The message is one line."""


class InputError(DensorError, ValueError):
    """Bad content. `loc` leads to it, as in `("records", 3, "age")`."""

    def __init__(self, msg: str, loc: Location = (), type: str = "value_error") -> None:
        super().__init__(msg, loc, type)
        self.msg, self.loc, self.type = msg, loc, type

    def __str__(self) -> str:
        match self.loc:
            case ():
                return self.msg
            case ("records", int(row), *column):
                place = ", ".join([f"record {row + 1}", *(f"column {name!r}" for name in column)])
            case _:
                place = ".".join(map(str, self.loc))
        return f"{place}: {self.msg}"


class TooLargeError(InputError):
    """Input past a stated limit."""


class NotFoundError(DensorError, LookupError):
    """No such model, version or alias."""


class RegistryError(DensorError):
    """A stored version is damaged, or a change to the registry is refused."""
