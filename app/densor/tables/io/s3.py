"""Objects in an S3-compatible store, with the few methods of `Path` that readers and writers use.

boto3 finds the credentials, the region and the endpoint, as the AWS command line does.
"""

import errno
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, Any, NamedTuple, cast

from densor.tables.io.extras import require


class Patience(NamedTuple):
    seconds: float
    """How long the store may stay silent."""
    attempts: int


BRIEF = Patience(4, 2)
"""For listings and small objects. Whoever waits learns within ten seconds that the store is down."""
BULK = Patience(30, 5)
"""For the middle of a long job, which a passing fault should not end."""

_PART_BYTES = 32 << 20
"""S3 takes 10,000 parts, so an output may have 320 GB."""


class StoreError(OSError):
    """The store is down or refuses us, which says nothing about the object."""


class ConflictError(StoreError):
    """The condition of a request does not hold: someone else has written the object."""


@dataclass(frozen=True)
class S3Path:
    bucket: str
    key: str

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}".rstrip("/")

    def __truediv__(self, name: str) -> "S3Path":
        return S3Path(self.bucket, self._prefix + name)

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2] or self.bucket

    @property
    def parent(self) -> "S3Path":
        return S3Path(self.bucket, self.key.rpartition("/")[0])

    def absolute(self) -> "S3Path":
        return self

    def is_file(self) -> bool:
        with suppress(FileNotFoundError):
            return bool(self.key and self.request("head_object"))
        return False

    def keys(self, start: str = "") -> Iterator[str]:
        """Every object below this folder whose relative name begins with `start`."""
        keys = (entry["Key"] for entry in self._list("Contents", Prefix=self._prefix + start))
        return (key.removeprefix(self._prefix) for key in keys if not key.endswith("/"))

    def folders(self) -> list[str]:
        entries = self._list("CommonPrefixes", Prefix=self._prefix, Delimiter="/")
        return [entry["Prefix"].removeprefix(self._prefix).rstrip("/") for entry in entries]

    def read_bytes(self) -> bytes:
        with _as_os_error(self):
            return bytes(self.request("get_object")["Body"].read())

    def write_bytes(self, data: bytes, **condition: str) -> None:
        """`IfNoneMatch="*"` writes only a new object, and `IfMatch=tag` only over the one with that tag."""
        self.request("put_object", BRIEF, Body=data, **condition)

    def tag(self) -> str:
        """Changes whenever the content does."""
        return str(self.request("head_object")["ETag"])

    def unlink(self) -> None:
        self.request("delete_object")

    def copy_to(self, target: "S3Path") -> None:
        target.request("copy_object", BULK, CopySource={"Bucket": self.bucket, "Key": self.key})

    def open(self, mode: str = "rb", buffering: int = 8 << 20) -> IO[bytes]:
        """For reading, a range at a time."""
        ranges = _Ranges(self)
        return cast(IO[bytes], io.BufferedReader(ranges, buffering) if buffering else ranges)

    @contextmanager
    def replacing(self) -> Iterator[IO[bytes]]:
        """Uploads as it is written. The object appears only if the block ends well."""
        parts = _Parts(self, self.request("create_multipart_upload")["UploadId"])
        try:
            yield cast(IO[bytes], parts)
            parts.complete()
        except BaseException:
            with suppress(OSError):
                self.request("abort_multipart_upload", UploadId=parts.upload)
            raise

    def request(self, operation: str, patience: Patience | None = None, **arguments: Any) -> Any:
        with _as_os_error(self):
            return getattr(_client(patience or BRIEF), operation)(
                Bucket=self.bucket, Key=self.key, **arguments
            )

    @property
    def _prefix(self) -> str:
        return self.key and f"{self.key}/"

    def _list(self, field: str, **arguments: str) -> Iterator[dict[str, Any]]:
        with _as_os_error(self):
            paginator = _client(BRIEF).get_paginator("list_objects_v2")
            for page in paginator.paginate(Bucket=self.bucket, **arguments):
                yield from page.get(field, [])


class _Ranges(io.RawIOBase):
    """Every range is held to the object's first tag, so that two versions of it are never mixed."""

    def __init__(self, path: S3Path) -> None:
        head = path.request("head_object")
        self._path, self._tag, self._size, self._position = path, head["ETag"], int(head["ContentLength"]), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = (0, self._position, self._size)[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        if (size := min(len(buffer), self._size - self._position)) <= 0:
            return 0
        wanted = f"bytes={self._position}-{self._position + size - 1}"
        with _as_os_error(self._path):
            answer = self._path.request("get_object", BULK, Range=wanted, IfMatch=self._tag)
            buffer[:size] = answer["Body"].read()
        self._position += size
        return size

    def readall(self) -> bytes:
        return self.read(max(0, self._size - self._position)) or b""


class _Parts(io.RawIOBase):
    def __init__(self, path: S3Path, upload: str) -> None:
        self._path, self.upload, self._waiting = path, upload, bytearray()
        self._sent: list[dict[str, Any]] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._waiting += memoryview(data)
        while len(self._waiting) > _PART_BYTES:
            self._send()
        return memoryview(data).nbytes

    def complete(self) -> None:
        self._send()
        self._path.request(
            "complete_multipart_upload", BULK, UploadId=self.upload, MultipartUpload={"Parts": self._sent}
        )

    def _send(self) -> None:
        number, body = len(self._sent) + 1, self._waiting[:_PART_BYTES]
        del self._waiting[:_PART_BYTES]
        answer = self._path.request("upload_part", BULK, UploadId=self.upload, PartNumber=number, Body=body)
        self._sent.append({"PartNumber": number, "ETag": answer["ETag"]})


def _client(patience: Patience) -> Any:
    """Connections cannot be shared with a forked process, nor kept when the variables change."""
    variables = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
    return _new_client(patience, os.getpid(), variables)


@lru_cache(maxsize=2)
def _new_client(patience: Patience, *_: object) -> Any:
    import boto3
    from botocore.config import Config

    config = Config(
        connect_timeout=patience.seconds,
        read_timeout=patience.seconds,
        retries={"mode": "standard", "total_max_attempts": patience.attempts},
        # Many stores other than Amazon's refuse the newer, optional checksums.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    return boto3.Session().client("s3", config=config)


@contextmanager
def _as_os_error(path: S3Path) -> Iterator[None]:
    require("boto3", "s3", "an s3:// address")
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except ClientError as error:
        fault = error.response["Error"]
        if fault.get("Code") in ("NoSuchKey", "404"):
            raise FileNotFoundError(errno.ENOENT, "No such object", str(path)) from None
        if fault.get("Code") in ("PreconditionFailed", "ConditionalRequestConflict"):
            raise ConflictError(errno.EBUSY, "someone else changed the object meanwhile", str(path)) from None
        raise StoreError(errno.EIO, fault.get("Message") or fault.get("Code"), str(path)) from None
    except (BotoCoreError, ValueError) as error:
        # The rest of such a message is a URL, which may hold a proxy's password.
        raise StoreError(errno.EIO, str(error).partition(":")[0], str(path)) from None
