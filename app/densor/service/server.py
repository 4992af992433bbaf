"""Starts the workers on one port. This module imports no model code, so a parent of workers stays small."""

import ipaddress
import logging
import os
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

from densor.engine.threads import cpu_count
from densor.schemas.errors import DensorError
from densor.schemas.settings import Settings
from densor.service.logs import log_config

log = logging.getLogger(__name__)

MOST_WORKERS = 8


def serve(settings: Settings, on_ready: Callable[[], None] | None = None) -> None:
    """Serves until SIGTERM or SIGINT, then finishes the requests under way."""
    _check_device(settings)
    with _bound(settings) as listener, tempfile.TemporaryDirectory(prefix="densor-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder  # prometheus_client reads it on import.
        config = _config(settings, Path(folder))
        threading.Thread(target=_announce, args=(listener, config.workers, on_ready), daemon=True).start()
        if config.workers > 1:
            Multiprocess(config, [listener]).run()
        else:
            # uvicorn raises the signal again once it has drained, which would skip the clean-up.
            for stop in (signal.SIGINT, signal.SIGTERM):
                signal.signal(stop, signal.SIG_IGN)
            uvicorn.Server(config).run([listener])


def _config(settings: Settings, folder: Path) -> uvicorn.Config:
    return uvicorn.Config(
        partial(_application, settings, folder),
        factory=True,
        workers=settings.workers or (1 if settings.device == "cuda" else min(cpu_count(), MOST_WORKERS)),
        lifespan="on",
        ws="none",
        proxy_headers=False,
        server_header=False,
        access_log=False,
        log_config=log_config(settings.log_level),
        timeout_keep_alive=75,  # Longer than a proxy's usual 60 s, so that the proxy closes first.
        timeout_graceful_shutdown=int(settings.deadline_seconds) + 1,
        timeout_worker_healthcheck=60,
    )


def _application(settings: Settings, folder: Path) -> ASGIApp:
    from densor.service.app import create_app

    return create_app(settings, folder)


def _check_device(settings: Settings) -> None:
    if settings.device == "cuda":
        from densor.engine.runner import pick_device

        pick_device(settings.device)


@contextmanager
def _bound(settings: Settings) -> Iterator[socket.socket]:
    """It does not listen yet: connections are refused until a worker has its models loaded."""
    with ExitStack() as stack:
        try:
            found = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)
            family, kind, protocol, _, address = min(found)  # IPv4 where the name has both.
            _check_exposure(settings, str(address[0]))
            listener = stack.enter_context(socket.socket(family, kind, protocol))
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(address)
        except OSError as error:
            place = f"{settings.host} port {settings.port}"
            raise DensorError(f"cannot listen on {place}: {error.strerror}") from error
        yield listener


def _check_exposure(settings: Settings, address: str) -> None:
    if not (settings.api_keys or settings.no_auth or ipaddress.ip_address(address).is_loopback):
        raise DensorError(
            f"listening on {settings.host} would open the models to the network: "
            "set DENSOR_API_KEYS, or pass --no-auth"
        )


def _announce(listener: socket.socket, workers: int, on_ready: Callable[[], None] | None) -> None:
    address = listener.getsockname()
    while not _is_listening(listener.family, address):
        time.sleep(0.02)
    log.info("listening", extra={"host": address[0], "port": address[1], "workers": workers})
    if on_ready:
        on_ready()


def _is_listening(family: socket.AddressFamily, address: tuple[str, int]) -> bool:
    with socket.socket(family) as probe:
        return probe.connect_ex(address) == 0
