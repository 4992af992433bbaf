"""The versions in memory, and which of them each reference means right now."""

import asyncio
import gc
import logging
import math
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.metadata import version as release_of
from typing import Any

from densor.history.live import LiveHistory
from densor.history.memory import Memory
from densor.history.reading import NO_HISTORY
from densor.model import Model
from densor.registry.names import split_reference
from densor.registry.store import Listing, StoredVersion
from densor.schemas.cancellation import CancelledError, cancellable
from densor.schemas.choices import Device
from densor.schemas.errors import DensorError, InputError, NotFoundError, RegistryError
from densor.schemas.settings import Settings
from densor.service.runtime import metrics
from densor.service.runtime.errors import NotReadyError
from densor.service.runtime.registry_reader import RegistryReader
from densor.service.runtime.sizes import RowSizes

log = logging.getLogger(__name__)

RELEASE = release_of("densor")
RETRY_SECONDS = 10
"""How long a refused version stays refused. It may only have been half copied."""

Identity = tuple[str, int, str]


class Served:
    """A version that has passed its checksums and a test query. A request keeps the one it began with."""

    def __init__(self, stored: StoredVersion, model: Model, has_probability: bool, memory: Memory) -> None:
        self.stored, self.model, self.has_probability = stored, model, has_probability
        self.used = time.monotonic()
        self.lines: dict[bytes, Any] = {}
        """The pipeline's, by call. They are kept here to go when the version does."""
        self.signature = {"model": stored.name, "version": stored.version}
        self.columns, self.description = len(model.table.names), model.table.describe()
        self.sizes = RowSizes(self.description, model.table.asked_for, model.table.events)
        self.history = LiveHistory(memory, stored.name, model.table) if model.table.events else None
        self.fingerprint = f"{RELEASE} {model.device} {stored} {stored.digest}\n".encode()
        """Everything besides the request that an answer depends on."""

    def required_history(self) -> LiveHistory:
        if self.history is None:
            raise InputError(NO_HISTORY, ("model",))
        return self.history


class Catalog:
    """Follows the registry. A reference moves to a new version only once that is loaded and warm."""

    def __init__(self, settings: Settings) -> None:
        self.registry, self.memory = RegistryReader(settings.registry), Memory(settings)
        self.default = settings.default_model
        self._settings = settings
        self._routes: dict[str, Served] = {}
        self._resolving: dict[str, asyncio.Task[Served]] = {}
        self._loaded: dict[Identity, Served] = {}
        self._loading: dict[Identity, asyncio.Future[Served]] = {}
        self._refused = dict[tuple[str, int], tuple[float, str]]()  # Until when, and why.
        self._loader = ThreadPoolExecutor(1, thread_name_prefix="densor-load")
        self._is_closed = False

    @property
    def names(self) -> list[str]:
        return self.registry.known_names

    @property
    def is_ready(self) -> bool:
        return self.default in self._routes if self._settings.default_model else bool(self._routes)

    @property
    def in_use(self) -> set[Served]:
        return set(self._routes.values())

    def at_hand(self, reference: str | None) -> Served | None:
        """The version that a reference means, if that is known and loaded."""
        if served := self._routes.get(self.default or "" if reference is None else reference):
            served.used = time.monotonic()
        return served

    def resolve(self, reference: str | None) -> asyncio.Future[Served]:
        """The version that a reference means, loaded if need be. Many callers may share this future."""
        if reference is None and (reference := self.default) is None:
            refused = asyncio.get_running_loop().create_future()
            refused.set_exception(self._no_default())
            return refused
        return self._resolution(reference)

    async def get(self, reference: str | None) -> Served:
        return self.at_hand(reference) or await asyncio.shield(self.resolve(reference))

    async def load_first(self) -> None:
        """Loads the default model if one is set, and else the live versions. The rest follow in time."""
        first = [self._resolution(self.default)] if self.default else await self.refresh()
        await asyncio.gather(*first, return_exceptions=True)

    async def refresh(self) -> list[asyncio.Task[Served]]:
        """Looks at every reference in use again, and at further live versions while there is room."""
        try:
            await self.registry.poll()
        except NotReadyError:
            return []
        self.default = self._settings.default_model or (self.names[0] if len(self.names) == 1 else None)
        wanted = dict.fromkeys([self.default, *self._routes] if self.default else self._routes)
        unloaded_default = bool(self.default) and self.default not in self._routes
        room = max(self._settings.max_models - len(self.in_use) - unloaded_default, 0)
        others = [name for name in self.names if name not in wanted]
        return [self._resolution(reference) for reference in [*wanted, *others[:room]]]

    def close(self) -> None:
        self._is_closed = True
        for task in self._resolving.values():
            task.cancel()
        self._loader.shutdown(wait=False, cancel_futures=True)

    def _no_default(self) -> Exception:
        if not self.names:
            return NotReadyError(self.registry.trouble or "the registry holds no model yet")
        return InputError(f"name a model: {', '.join(self.names)}", ("model",), "missing")

    def _resolution(self, reference: str) -> asyncio.Task[Served]:
        """One task for each reference, however many callers wait for it."""

        def forget(task: asyncio.Task[Served]) -> None:
            del self._resolving[reference]
            # A refusal is logged where it arises.
            with suppress(DensorError, NotReadyError, asyncio.CancelledError):
                task.result()

        if reference not in self._resolving:
            self._resolving[reference] = asyncio.create_task(self._resolve(reference))
            self._resolving[reference].add_done_callback(forget)
        return self._resolving[reference]

    async def _resolve(self, reference: str) -> Served:
        served = await self._look_up(reference)
        if self._routes.get(reference) is served:
            return served
        # Loading takes time, in which the version may have been rolled back.
        while (latest := await self._look_up(reference)) is not served:
            served = latest
        if self._routes.get(reference) is not served:
            self._routes[reference] = served
            served.used = time.monotonic()
            log.info("serving", extra={"reference": reference, **served.signature})
        self._evict()
        return served

    async def _look_up(self, reference: str) -> Served:
        name, tag = split_reference(reference)
        try:
            listing = await self.registry.listing(name)
            return await self._first_sound(listing, listing.candidates(tag))
        except NotFoundError:
            self._routes.pop(reference, None)
            raise

    async def _first_sound(self, listing: Listing, versions: list[int]) -> Served:
        """An alias on a bad version keeps its earlier meaning, also in a worker that has just started."""
        causes = []
        for version in versions:
            until, cause = self._refused.get((listing.name, version), (0, ""))
            if time.monotonic() >= until:
                try:
                    return await self._version(await self._open(listing, version))
                except RegistryError as error:
                    self._refused[listing.name, version] = (
                        time.monotonic() + RETRY_SECONDS,
                        (cause := str(error)),
                    )
                    metrics.REFUSED_VERSIONS.labels(listing.name).inc()
                    log.warning("refused a version: %s", error, exc_info=error.__cause__)
            causes.append(cause)
        raise RegistryError(causes[0])

    async def _open(self, listing: Listing, version: int) -> StoredVersion:
        """A version in memory was sound. It stays so while its files are copied over or out of reach."""
        try:
            return await self.registry.open(listing, version)
        except (RegistryError, NotReadyError):
            for (name, number, _), served in reversed(self._loaded.items()):
                if (name, number) == (listing.name, version):
                    return served.stored
            raise

    async def _version(self, stored: StoredVersion) -> Served:
        identity = (stored.name, stored.version, stored.digest)
        if served := self._loaded.get(identity):
            return served
        if identity not in self._loading:
            loading = self._loader.submit(self._load, stored)
            self._loading[identity] = asyncio.wrap_future(loading)
        try:
            return self._loaded.setdefault(identity, await self._loading[identity])
        finally:
            self._loading.pop(identity, None)

    def _load(self, stored: StoredVersion) -> Served:
        try:
            with cancellable(lambda: self._is_closed), self.registry.reporting_outage():
                return _load(stored, self._settings.device, self.memory)
        except CancelledError:
            raise NotReadyError("the server is stopping") from None

    def _evict(self) -> None:
        """Versions that nothing points at go first. While there is room they stay, for a quick rollback.

        The default never goes, and never takes the only place.
        """
        in_use, default = self.in_use, self._routes.get(self.default or "")
        ranked = sorted(self._loaded.items(), key=lambda e: (e[1] is default, e[1] in in_use, e[1].used))
        self._loaded = dict(ranked[-max(self._settings.max_models, 2 if default else 1) :])
        self._routes = {
            name: served for name, served in self._routes.items() if served in self._loaded.values()
        }


def _load(stored: StoredVersion, device: Device, memory: Memory) -> Served:
    gc.collect()  # Frees the models evicted so far, whose modules refer to each other.
    try:
        model = stored.load(device)
        model.warm()
        scores = model.score_cells(model.parse([model.card.example]))
    except RegistryError:
        raise
    except Exception as error:
        raise RegistryError(f"{stored} failed its test query") from error
    if not math.isfinite(scores.log_prob[0] + scores.risk[0]):
        raise RegistryError(f"{stored} failed its test query: the score is not finite")
    return Served(stored, model, scores.probability is not None, memory)
