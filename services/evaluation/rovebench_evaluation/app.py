"""The evaluation service's routes."""

import asyncio
from functools import partial
from pathlib import Path
from typing import Annotated

from fastapi import FastAPI, File, Response
from fastapi.concurrency import run_in_threadpool

from rovebench.scores.records import ResultRecord, ScoresRecord
from rovebench_evaluation import handler
from rovebench_evaluation.intake import EvaluationRequest, payload_of
from rovebench_evaluation.settings import EvaluationSettings
from rovebench_service.app import service_app
from rovebench_service.database import Database, Schema
from rovebench_service.jobs.job import Job
from rovebench_service.jobs.queue import JobQueue
from rovebench_service.jobs.routes import JobId, add_job_routes, result_of
from rovebench_service.jobs.workers import Workers
from rovebench_service.tokens import equals, guarded_router

SCHEMA = Schema("evaluation", Path(__file__).with_name("migrations"))


def create_app(settings: EvaluationSettings, database: Database) -> FastAPI:
    settings.phylogeny()  # a malformed address stops the service here
    queue = JobQueue(database, settings)
    workers = Workers(queue, partial(handler.score, settings=settings), preload=[handler.__name__])
    router = guarded_router(equals(settings.service_token), prefix="/v1")
    unpacking = asyncio.Semaphore(2)  # bounds the memory; the other uploads wait on disk

    @router.post("/jobs", status_code=202)
    async def submit_embeddings(request: Annotated[EvaluationRequest, File()]) -> Job:
        """Queue the scoring of embeddings. A repeated request gets the same job."""
        async with unpacking:
            return await run_in_threadpool(lambda: queue.submit(payload_of(request, settings)))

    add_job_routes(router, database, queue)

    @router.get("/jobs/{id}/scores")
    def get_scores(id: JobId) -> ScoresRecord:
        """Fetch the scores alone."""
        return ScoresRecord.model_validate_json(result_of(queue, id))

    @router.get("/jobs/{id}/result", response_model=ResultRecord)
    def get_result(id: JobId) -> Response:
        """Fetch the scores and the trees."""
        return Response(result_of(queue, id), media_type="application/json")

    description = "Scores embeddings: R@1, MAP@R, NMI and, against a reference, their tree."
    app = service_app(settings, database, description=description, workers=workers)
    app.include_router(router)
    return app
