"""The routes that take no body: what the registry holds, drift, health and metrics."""

import asyncio
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from densor.anomaly.drift import DriftReport
from densor.registry.store import Listing
from densor.schemas.api import Answer, ModelAnswer, ModelListing, ModelsAnswer, Status
from densor.schemas.errors import DensorError
from densor.service import metrics
from densor.service.catalog import Served
from densor.service.reference import refusals
from densor.service.refusals import RefusalError
from densor.service.worker import Worker

router = APIRouter()


class DriftAnswer(DriftReport, Answer):
    """The records that this replica's workers scored with this version, against the training rows."""

    window_seconds: int


async def _worker(request: Request) -> Worker:
    worker: Worker = request.app.state.worker
    return worker


ThisWorker = Annotated[Worker, Depends(_worker)]


async def _served(
    worker: ThisWorker, model: Annotated[str, Path(description="`name`, `name@3` or `name@alias`.")]
) -> Served:
    return await worker.catalog.get(model)


ThisVersion = Annotated[Served, Depends(_served)]


@router.get("/models", tags=["models"], responses=refusals(401))
def list_models(worker: ThisWorker) -> ModelsAnswer:
    """Every name in the registry, with its versions and aliases."""
    registry, listings = worker.catalog.registry, []
    for name in registry.names():
        with suppress(DensorError):  # One damaged name must not hide the others.
            listings.append(_listed(registry.listing(name)))
    return ModelsAnswer(models=listings, default=worker.catalog.default)


@router.get("/models/{model}", tags=["models"], responses=refusals(401, 404, 422, 503))
def describe_model(worker: ThisWorker, served: ThisVersion) -> ModelAnswer:
    """One version's columns, an example record and its training results."""
    stored, table, card = served.stored, served.model.table, served.model.card
    return ModelAnswer(
        **_listed(worker.catalog.registry.listing(stored.name)).model_dump(),
        model=stored.name,
        version=stored.version,
        family=card.family,
        created=stored.manifest.created,
        rows=card.rows,
        columns=table.describe(),
        left_out=[{"name": column.name, "reason": column.reason} for column in table.left_out],
        example=card.example,
        metrics=card.metrics,
    )


@router.get("/models/{model}/drift", tags=["models"], responses=refusals(401, 404, 422, 503))
async def drift(worker: ThisWorker, served: ThisVersion) -> DriftAnswer:
    """How recently scored records differ from the training rows."""
    await worker.monitor.catch_up()
    report = await asyncio.to_thread(worker.monitor.report, served)
    return DriftAnswer.model_validate(
        {**served.signature, "window_seconds": worker.monitor.window_seconds, **dict(report)}
    )


@router.get("/healthz", tags=["operations"])
async def is_alive() -> Status:
    """The process lives."""
    return Status(status="ok")


@router.get("/readyz", tags=["operations"], responses=refusals(503))
async def is_ready(worker: ThisWorker) -> Status:
    """A model is loaded and batches are running."""
    if cause := worker.why_not_ready():
        raise RefusalError(503, cause, "not_ready")
    return Status(status="ready")


@router.get(
    "/metrics",
    tags=["operations"],
    response_class=Response,
    responses=refusals(401) | {200: {"content": {"text/plain": {}}}},
)
async def prometheus_metrics(worker: ThisWorker) -> Response:
    """Totals over this replica's workers."""
    await worker.monitor.catch_up()
    gauges = await asyncio.to_thread(worker.monitor.gauges, worker.catalog.in_use)
    text = await asyncio.to_thread(metrics.exposition, worker.folder, gauges)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _listed(listing: Listing) -> ModelListing:
    return ModelListing(name=listing.name, versions=listing.versions, aliases=listing.aliases)
