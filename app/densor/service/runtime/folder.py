"""The temporary folder through which the workers of one server share their counts."""

import os
from contextlib import suppress
from pathlib import Path


class SharedFolder:
    """Each worker writes files of its own, and keeps what they hold: a cleaner may remove them any day."""

    def __init__(self, path: Path) -> None:
        self._path, self._owner = path, path.lstat().st_uid if path.exists() else None
        self._written: dict[str, bytes] = {}

    def write(self, name: str, data: bytes) -> None:
        self._written[name] = data
        self._path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self._owner not in (None, self._path.lstat().st_uid):
            raise PermissionError(f"another user has taken the place of {self._path}")
        draft = self._path / f".{os.getpid()}-{name}"
        draft.write_bytes(data)
        draft.replace(self._path / name)

    def own(self, name: str) -> bytes | None:
        return self._written.get(name)

    def read(self, name: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return (self._path / name).read_bytes()
        return None

    def names(self, suffix: str) -> list[str]:
        with suppress(FileNotFoundError):
            return [
                path.name for path in self._path.iterdir() if path.suffix == suffix and path.name[0] != "."
            ]
        return []

    def remove(self, name: str) -> None:
        self._written.pop(name, None)
        (self._path / name).unlink(missing_ok=True)

    def restore(self, suffix: str) -> None:
        for name in {name for name in self._written if name.endswith(suffix)} - set(self.names(suffix)):
            self.write(name, self._written[name])
