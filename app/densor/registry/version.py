"""One immutable version: a JSON document, safetensors weights, and a manifest of their checksums."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel
from safetensors import SafetensorError

from densor.registry.backend import reporting_outage
from densor.registry.migration import FORMAT, migrated_document, migrated_model
from densor.schemas.card import Card
from densor.schemas.choices import Device
from densor.schemas.errors import DensorError, RegistryError
from densor.tables.io.addresses import AnyPath

if TYPE_CHECKING:
    from densor.model import Model
    from densor.tables.table import Table

MANIFEST = "manifest.json"
DOCUMENT = "model.json"
WEIGHTS = "weights.safetensors"


class Manifest(BaseModel):
    format: int
    created: datetime
    sha256: dict[str, str]


@dataclass(frozen=True)
class StoredVersion:
    """A version in the registry. Whatever is read from it is first held to its checksum."""

    name: str
    version: int
    digest: str
    """Names the content: equal digests give equal answers, whatever the name and number."""
    live: bool
    path: AnyPath
    manifest: Manifest

    @classmethod
    def open(cls, path: AnyPath, live: bool) -> "StoredVersion":
        name, version = path.parent.name, int(path.name)
        with _reporting_damage(f"{name}@{version}"):
            manifest = Manifest.model_validate_json((path / MANIFEST).read_bytes())
            digest = _sha256((manifest.sha256[DOCUMENT] + manifest.sha256[WEIGHTS]).encode())
        if not 1 <= manifest.format <= FORMAT:
            raise RegistryError(
                f"{name}@{version} has format {manifest.format}; this release reads up to {FORMAT}"
            )
        return cls(name, version, digest, live, path, manifest)

    def __str__(self) -> str:
        return f"{self.name}@{self.version}"

    def verify(self) -> None:
        self._read(DOCUMENT)
        self._read(WEIGHTS)

    def card(self) -> Card:
        with _reporting_damage(str(self)):
            return Card.model_validate(self._document()["card"])

    def table(self) -> "Table":
        from densor.tables.inference import load_table

        with _reporting_damage(str(self)):
            return load_table(self._document()["table"])

    def load(self, device: Device = "auto") -> "Model":
        from safetensors.torch import load

        from densor.model import Model

        with _reporting_damage(str(self)):
            return Model.restore(
                *migrated_model(self._document(), load(self._read(WEIGHTS)), self.manifest.format), device
            )

    def _document(self) -> dict[str, Any]:
        return migrated_document(json.loads(self._read(DOCUMENT)), self.manifest.format)

    def _read(self, file: str) -> bytes:
        with _reporting_damage(str(self)):
            data = (self.path / file).read_bytes()
        if _sha256(data) != self.manifest.sha256[file]:
            raise RegistryError(f"{self} is damaged: {file} does not match its checksum")
        return data


def version_files(model: "Model") -> dict[str, bytes]:
    from safetensors.torch import save

    document, tensors = model.dump()
    files = {DOCUMENT: json.dumps(document).encode(), WEIGHTS: save(tensors)}
    checksums = {file: _sha256(data) for file, data in files.items()}
    manifest = Manifest(format=FORMAT, created=datetime.now(UTC).replace(microsecond=0), sha256=checksums)
    return files | {MANIFEST: manifest.model_dump_json(indent=2).encode()}


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@contextmanager
def _reporting_damage(label: str) -> Iterator[None]:
    try:
        with reporting_outage():
            yield
    except OSError as error:
        file = Path(error.filename or "a file").name
        raise RegistryError(f"{label} is damaged: cannot read {file} ({error.strerror})") from error
    except (ValueError, KeyError, TypeError, SafetensorError) as error:
        if isinstance(error, DensorError):
            raise
        raise RegistryError(f"{label} is damaged: its files do not hold a Densor model") from error
