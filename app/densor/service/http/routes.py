"""The routes that take no body: what the registry holds, drift, health and metrics."""

import asyncio
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from densor.anomaly.drift import DriftReport
from densor.registry.store import Listing
from densor.schemas.api import Answer, EventsAnswer, ModelAnswer, ModelListing, ModelsAnswer, Status
from densor.schemas.errors import DensorError
from densor.service.http.reference import refusals
from densor.service.runtime.catalog import Served
from densor.service.runtime.errors import DeadlineError, NotReadyError
from densor.service.runtime.worker import Worker

router = APIRouter()


class DriftAnswer(DriftReport, Answer):
    """The records that this replica's workers scored with this version, against the training rows."""

    window_seconds: int


async def _worker(request: Request) -> Worker:
    worker: Worker = request.app.state.worker
    return worker


ThisWorker = Annotated[Worker, Depends(_worker)]


async def served_in_time(
    worker: ThisWorker, model: Annotated[str, Path(description="`name`, `name@3` or `name@alias`.")]
) -> Served:
    try:
        return await asyncio.wait_for(worker.catalog.get(model), worker.settings.deadline_seconds)
    except TimeoutError:
        raise DeadlineError("the version is still loading") from None


ThisVersion = Annotated[Served, Depends(served_in_time)]


@router.get("/models", tags=["models"], responses=refusals(401))
async def list_models(worker: ThisWorker) -> ModelsAnswer:
    """Every name in the registry, with its versions and aliases."""
    registry, listings = worker.catalog.registry, []
    for name in await registry.names():
        with suppress(DensorError, NotReadyError):  # One damaged name must not hide the others.
            listings.append(_listed(await registry.listing(name)))
    return ModelsAnswer(models=listings, default=worker.catalog.default)


@router.get("/models/{model}", tags=["models"], responses=refusals(401, 404, 422, 503, 504))
async def describe_model(worker: ThisWorker, served: ThisVersion) -> ModelAnswer:
    """One version's columns, an example record and its training results."""
    stored, table, card = served.stored, served.model.table, served.model.card
    return ModelAnswer(
        **_listed(await worker.catalog.registry.listing(stored.name)).model_dump(),
        model=stored.name,
        version=stored.version,
        family=card.family,
        created=stored.manifest.created,
        rows=card.rows,
        label=card.options.label,
        columns=served.description,
        left_out=[
            {"name": column.name, "kind": column.kind, "reason": column.reason} for column in table.left_out
        ],
        relations=table.describe_facts(),
        events=table.events
        and EventsAnswer(
            entities=table.entities,
            time=table.names[table.events.time],
            label=table.events.label and table.events.label[0],
        ),
        example=card.example,
        metrics=card.metrics,
    )


@router.get("/models/{model}/drift", tags=["models"], responses=refusals(401, 404, 422, 503, 504))
async def drift(worker: ThisWorker, served: ThisVersion) -> DriftAnswer:
    """How recently scored records differ from the training rows."""
    report = await worker.census.drift(served)
    return DriftAnswer.model_validate(
        {**served.signature, "window_seconds": worker.monitor.window_seconds, **dict(report)}
    )


@router.get("/healthz", tags=["operations"])
async def is_alive() -> Status:
    """The process lives."""
    return Status(status="ok")


@router.get("/readyz", tags=["operations"], responses=refusals(503))
async def is_ready(worker: ThisWorker) -> Status:
    """A model is loaded, and the worker can run it."""
    check_ready(worker)
    return Status(status="ready")


@router.get(
    "/metrics",
    tags=["operations"],
    response_class=Response,
    responses=refusals(401) | {200: {"content": {"text/plain": {}}}},
)
async def prometheus_metrics(worker: ThisWorker) -> Response:
    """Totals over this replica's workers."""
    return Response(await worker.census.exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def check_ready(worker: Worker) -> None:
    if cause := worker.why_not_ready():
        raise NotReadyError(cause)


def _listed(listing: Listing) -> ModelListing:
    return ModelListing(name=listing.name, versions=listing.versions, aliases=listing.aliases)
