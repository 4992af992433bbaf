"""Puts one worker's ASGI application together."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NoReturn

from fastapi import Depends, FastAPI, Request, Response
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.types import Scope

from densor.schemas.settings import Settings
from densor.service import reference, routes
from densor.service.catalog import RELEASE
from densor.service.express import Express
from densor.service.gateway import Gateway
from densor.service.refusals import RefusalError
from densor.service.worker import Worker

PAGE_HEADERS = {
    "content-security-policy": (
        "default-src 'self'; img-src 'self' data: blob:; object-src 'none'; base-uri 'none'; "
        "form-action 'self'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


class Playground(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(PAGE_HEADERS)
        return response


def create_app(settings: Settings, folder: Path, on_loaded: Callable[[], None]) -> Gateway:
    worker = Worker(settings, folder)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Express]]:
        async with worker.running():
            on_loaded()
            yield {"express": Express(worker)}  # uvicorn hands this to each connection.

    app = FastAPIOffline(
        title="Densor",
        version=RELEASE,
        summary="Anomaly scores, conditional distributions and synthetic records for tables.",
        lifespan=lifespan,
        redoc_url=None,
        static_url="/docs/static",
        swagger_ui_parameters={"validatorUrl": None},
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False},
        exception_handlers={HTTPException: _leave_to_gateway, Exception: _leave_to_gateway},
    )
    app.state.worker = worker
    # The gateway checks keys. This only puts the Authorize button on /docs.
    keys = [Depends(HTTPBearer(auto_error=False))] if settings.api_keys else []
    app.include_router(reference.router, dependencies=keys)
    app.include_router(routes.router, dependencies=keys)
    _add_playground(app)
    return Gateway(worker, app)


def _add_playground(app: FastAPI) -> None:
    files = Playground(directory=Path(__file__).with_name("playground"))
    app.mount("/playground", files)

    @app.get("/", include_in_schema=False)
    async def index(request: Request) -> Response:
        return await files.get_response("index.html", request.scope)


async def _leave_to_gateway(_: Request, error: Exception) -> NoReturn:
    """So that every refusal has one shape."""
    if isinstance(error, HTTPException):
        headers = tuple((name.encode(), value.encode()) for name, value in (error.headers or {}).items())
        raise RefusalError(error.status_code, error.detail, "no_such_route", ["path"], headers)
    raise error
