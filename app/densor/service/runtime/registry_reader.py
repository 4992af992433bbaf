"""The registry as the event loop sees it: never blocking, and as it last stood while it is out of reach."""

import asyncio
import logging
import threading
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from densor.registry.store import Listing, Registry, RegistryUnavailableError, StoredVersion
from densor.schemas.errors import NotFoundError
from densor.service.runtime import metrics
from densor.service.runtime.errors import NotReadyError

log = logging.getLogger(__name__)

Read = TypeVar("Read")

PATIENCE_SECONDS = 5.0
MOST_READS = 64
"""Under way at once. A frozen store keeps each one's thread until its client gives up."""


class RegistryReader:
    def __init__(self, address: str) -> None:
        self._registry = Registry(address)
        self._listings: dict[str, Listing] = {}
        self._reads: dict[Hashable, asyncio.Future[Any]] = {}
        self.trouble: str | None = None
        """Why the registry is out of reach, while it is."""
        self.known_names: list[str] = []
        metrics.REGISTRY_UP.set(1)

    async def names(self) -> list[str]:
        with suppress(NotReadyError):
            self._check_reachable()
            await self.poll()
        return self.known_names

    async def poll(self) -> None:
        """The only read that is tried while there is trouble, and so the one that ends it."""
        self.known_names = await self._read("names", self._registry.names)
        self._report(None)

    async def listing(self, name: str) -> Listing:
        try:
            self._check_reachable()
            self._listings[name] = await self._read(("listing", name), partial(self._registry.listing, name))
        except NotFoundError:
            self._listings.pop(name, None)
            raise
        except NotReadyError:
            if name not in self._listings:
                raise
        return self._listings[name]

    async def open(self, listing: Listing, version: int) -> StoredVersion:
        self._check_reachable()
        return await self._read(
            (listing.name, version, "open"), partial(self._registry.open, listing, version)
        )

    @staticmethod
    @contextmanager
    def reporting_outage() -> Iterator[None]:
        """An outage says nothing about a version, so it must not pass for damage."""
        try:
            yield
        except RegistryUnavailableError as error:
            raise NotReadyError(str(error)) from error

    def _check_reachable(self) -> None:
        if self.trouble:
            raise NotReadyError(self.trouble)

    async def _read(self, key: Hashable, read: Callable[[], Read]) -> Read:
        if key not in self._reads:
            if len(self._reads) >= MOST_READS and key != "names":
                raise NotReadyError("the registry is busy; try again shortly")
            self._reads[key] = asyncio.wrap_future(_on_daemon_thread(read))
            self._reads[key].add_done_callback(lambda _: self._reads.pop(key).exception())
        reading = self._reads[key]
        try:
            if not (await asyncio.wait([reading], timeout=PATIENCE_SECONDS))[0]:
                raise NotReadyError(f"the registry gave no answer within {PATIENCE_SECONDS:g} s")
            with self.reporting_outage():
                value: Read = reading.result()
        except NotReadyError as error:
            self._report(str(error))
            raise
        return value

    def _report(self, trouble: str | None) -> None:
        if trouble and not self.trouble:
            log.warning("serving only the versions in memory: %s", trouble)
        elif self.trouble and not trouble:
            log.info("the registry answers again")
        self.trouble = trouble
        metrics.REGISTRY_UP.set(trouble is None)


def _on_daemon_thread(read: Callable[[], Read]) -> Future[Read]:
    """An executor's thread would keep the process from ending for as long as the store is frozen."""
    future: Future[Read] = Future()

    def run() -> None:
        try:
            future.set_result(read())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="densor-registry", daemon=True).start()
    return future
