"""Puts one worker's ASGI application together."""

from pathlib import Path

from fastapi import Depends, FastAPI, Request, Response
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.types import Scope

from densor.schemas.errors import DensorError
from densor.schemas.settings import Settings
from densor.service import reference, routes
from densor.service.catalog import RELEASE
from densor.service.gateway import Gateway
from densor.service.refusals import RefusalError, refusal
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


def create_app(settings: Settings, folder: Path) -> Gateway:
    worker = Worker(settings, folder)
    app = FastAPIOffline(
        title="Densor",
        version=RELEASE,
        summary="Anomaly scores, conditional distributions and synthetic records for tables.",
        lifespan=lambda _: worker.running(),
        redoc_url=None,
        static_url="/docs/static",
        swagger_ui_parameters={"validatorUrl": None},
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False},
        exception_handlers=dict.fromkeys([DensorError, RefusalError, HTTPException], _refuse),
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


async def _refuse(_: Request, error: Exception) -> Response:
    allowed = {}
    if isinstance(error, HTTPException):
        allowed = dict(error.headers or {})
        error = RefusalError(error.status_code, error.detail, "no_such_route", ["path"])
    reply = refusal(error, b"")
    return Response(reply.body, reply.status, allowed | {k.decode(): v.decode() for k, v in reply.headers})
