"""The routes that every service with jobs has, and that `JobClient` calls."""

from importlib.metadata import version
from typing import Annotated

from fastapi import APIRouter, HTTPException, Path
from pydantic import BaseModel

from rovebench_service.database import Database
from rovebench_service.jobs.job import Job, UnavailableError
from rovebench_service.jobs.queue import JobQueue

JobId = Annotated[str, Path(pattern="^[0-9a-f]{32}$")]


class ServiceInfo(BaseModel):
    service: str
    version: str
    jobs: dict[str, int]


def add_job_routes(router: APIRouter, database: Database, queue: JobQueue) -> None:
    @router.get("/service")
    def describe_service() -> ServiceInfo:
        """Name the service and count its jobs. A client calls this to try its token."""
        if problem := database.problem():
            raise UnavailableError(problem)
        return ServiceInfo(
            service=database.schema.service, version=version("rovebench"), jobs=queue.counts()
        )

    @router.get("/jobs/{id}")
    def get_job(id: JobId) -> Job:
        """Poll a job."""
        return _found(queue, queue.job(id))

    @router.post("/jobs/{id}/cancel")
    def cancel_job(id: JobId) -> Job:
        """Stop a job. One that has ended stays as it is."""
        return _found(queue, queue.cancel(id))


def result_of(queue: JobQueue, job_id: str) -> bytes:
    if (result := queue.result(job_id)) is not None:
        return result
    job = _found(queue, queue.job(job_id))
    advice = job.error or ("Submit it again." if job.has_ended else "Poll it until it succeeds.")
    raise HTTPException(409, f"There is no result: the job's state is {job.state}. {advice}")


def _found(queue: JobQueue, job: Job | None) -> Job:
    if job is None:
        days = queue.settings.keep_jobs_days
        raise HTTPException(404, f"There is no such job. Jobs are kept for {days:g} days.")
    return job
