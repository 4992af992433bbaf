"""Libraries that only some users need are installed as extras."""

from importlib.util import find_spec

from densor.schemas.errors import DensorError


def require(module: str, extra: str, purpose: str) -> None:
    if find_spec(module) is None:
        raise DensorError(f"{purpose} needs {module}: install Densor with its `{extra}` extra")
