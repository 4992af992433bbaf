"""A plain FastAPI route, with no batching."""

from contextlib import asynccontextmanager
from typing import Any

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks.peers.http_model import SETTING, load


class Body(BaseModel):
    records: list[dict[str, Any]]


@asynccontextmanager
async def lifespan(app):
    app.state.answer = load()
    yield


app = FastAPI(lifespan=lifespan, telemetry={"tracing": False, "metrics": False, "logs": False})


@app.post("/log_prob")
def log_prob(body: Body):
    return app.state.answer([{"records": body.records}])[0]


if __name__ == "__main__":
    uvicorn.run(
        "benchmarks.peers.http_fastapi:app",
        host="127.0.0.1",
        port=SETTING.port,
        workers=SETTING.workers,
        log_level="warning",
        timeout_worker_healthcheck=600,
    )
