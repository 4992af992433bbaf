"""Puts one worker's ASGI application together."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path
from typing import NoReturn

from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.types import Scope

from densor.schemas.api import JSON
from densor.service.http import open_inference, reference, routes
from densor.service.http.access import Access
from densor.service.http.exchange import Service
from densor.service.http.express import Express
from densor.service.http.gateway import Gateway
from densor.service.http.messages import RequestHead
from densor.service.http.native import encode
from densor.service.http.refusals import RefusalError
from densor.service.runtime.catalog import RELEASE, Catalog
from densor.service.runtime.worker import Worker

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


def create_app(worker: Worker, on_loaded: Callable[[], None]) -> Gateway:
    service = Service(worker)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Express]]:
        async with worker.running():
            on_loaded()
            yield {"express": Express(service)}  # uvicorn hands this to each connection.

    app = FastAPIOffline(
        title="Densor",
        version=RELEASE,
        summary="Anomaly scores, conditional distributions and synthetic records for tables.",
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        static_url="/docs/static",
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False},
        exception_handlers={HTTPException: _leave_to_gateway, Exception: _leave_to_gateway},
    )
    app.state.worker = worker
    # The gateway checks keys. This only puts the Authorize button on /docs.
    keys = [Depends(HTTPBearer(auto_error=False))] if worker.settings.api_keys else []
    app.include_router(routes.router, dependencies=keys)
    app.include_router(open_inference.router)
    _add_reference(app, service.access, worker.catalog)
    _add_playground(app)
    return Gateway(service, app)


def _add_reference(app: FastAPI, access: Access, catalog: Catalog) -> None:
    page = Path(__file__).with_name("docs.html").read_text("utf-8")
    plain = cache(lambda: reference.with_calls(app.openapi()))
    app.router.routes[:] = [route for route in app.routes if getattr(route, "path", "") != app.openapi_url]

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        return HTMLResponse(page)

    @app.get("/openapi.json", include_in_schema=False)
    async def openapi(request: Request) -> Response:
        served = catalog.at_hand(None) or next(filter(None, map(catalog.at_hand, catalog.names)), None)
        if served and access.admits(RequestHead.of("", b"", dict(request.scope["headers"]))):
            document = reference.with_examples(plain(), served, catalog.in_use)
        else:
            document = plain()
        return Response(encode(document), headers={"cache-control": "no-store"}, media_type=JSON)


def _add_playground(app: FastAPI) -> None:
    files = Playground(directory=Path(__file__).parents[1] / "playground")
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
