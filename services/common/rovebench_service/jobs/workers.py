"""The threads of one replica that take jobs, watch their processes and renew their leases."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from threading import Event, Lock, Thread

from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.core import GaugeMetricFamily
from sqlalchemy.exc import DBAPIError, OperationalError, SQLAlchemyError

from rovebench_service.jobs.job import Handler, Outcome
from rovebench_service.jobs.process import JobProcess, abort_preparing, prepare
from rovebench_service.jobs.queue import Claim, JobQueue

logger = logging.getLogger(__name__)

IDLE_SECONDS = 1.0


class Workers:
    """`handler` must pickle. `preload` names modules to import once, not for every job."""

    def __init__(self, queue: JobQueue, handler: Handler, *, preload: Sequence[str] = ()) -> None:
        self._queue, self._settings = queue, queue.settings
        self._handler, self._preload = handler, preload
        self._stopping, self._prepared, self._preparing = Event(), Event(), Lock()
        self.metrics = CollectorRegistry()
        self.metrics.register(self)
        self._attempts = Counter(
            "rovebench_job_attempts", "Attempts by ending.", ["ending"], registry=self.metrics
        )
        self._seconds = Histogram(
            "rovebench_job_seconds",
            "Length of an attempt.",
            buckets=(0.1, 1, 10, 60, 300, 1800, 3600),
            registry=self.metrics,
        )

    def collect(self) -> Iterator[GaugeMetricFamily]:
        jobs = GaugeMetricFamily("rovebench_jobs", "Jobs of all replicas.", labels=["state"])
        with suppress(SQLAlchemyError):
            for state, count in self._queue.counts().items():
                jobs.add_metric([state], count)
        yield jobs

    @contextmanager
    def running(self) -> Iterator[None]:
        """Work during the block. Jobs that are unfinished at its end go back to the queue."""
        steps = [self._tidy, *[self._take_job] * self._settings.concurrent_jobs]
        threads = [Thread(target=self._repeat, args=(step,), daemon=True) for step in steps]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            self._queue.arrival.set()
            if self._preparing.locked() and not self._prepared.is_set():
                abort_preparing()
            deadline = time.monotonic() + 10
            for thread in threads:
                thread.join(max(deadline - time.monotonic(), 0))

    def _repeat(self, step: Callable[[], None]) -> None:
        while not self._stopping.is_set():
            try:
                step()
            except DBAPIError as error:
                logger.warning("A worker cannot use the database: %s", error.orig)
                self._stopping.wait(2 * IDLE_SECONDS)
            except Exception:
                if not self._stopping.is_set():
                    logger.exception("A worker failed, and goes on.")
                self._stopping.wait(2 * IDLE_SECONDS)

    def _tidy(self) -> None:
        self._queue.tidy()
        self._stopping.wait(self._settings.lease_seconds)

    def _take_job(self) -> None:
        with self._preparing:  # before any claim, so that no lease runs out during a compilation
            if not (self._prepared.is_set() or self._stopping.is_set()):
                prepare(self._preload)
                self._prepared.set()
                logger.info("Taking jobs.")
        self._queue.arrival.clear()
        if self._stopping.is_set() or not (claim := self._queue.claim()):
            self._queue.arrival.wait(IDLE_SECONDS)
            return
        fields = {"job": claim.task.id, "attempt": claim.attempt}
        logger.info("Job started.", extra={"fields": fields})
        with self._seconds.time():
            with closing(JobProcess(self._handler, claim.task)) as process:
                outcome = self._watch(claim, process)
            ending = "stopped" if outcome is None else self._store(claim, outcome)
        self._attempts.labels(ending).inc()
        logger.info("Job ended.", extra={"fields": fields | {"ending": ending}})

    def _watch(self, claim: Claim, process: JobProcess) -> Outcome | None:
        """Return None if the job is no longer this worker's."""
        limit = self._settings.job_seconds
        deadline = time.monotonic() + limit
        while not (outcome := process.outcome(min(1, limit, self._settings.lease_seconds / 4))):
            if self._stopping.is_set():
                self._queue.release(claim)
                return None
            if time.monotonic() > deadline:
                process.interrupt()
                error = (
                    f"It was stopped at the limit of {limit:g} seconds. Ask for less, or have "
                    "the operator raise ROVEBENCH_JOB_SECONDS."
                )
                return Outcome(error=error, cause="time_limit")
            with suppress(SQLAlchemyError):  # the work goes on while the database is away
                if not self._queue.renew(claim):
                    if (job := self._queue.job(claim.task.id)) and job.state == "cancelled":
                        process.interrupt()
                    return None
        return outcome

    def _store(self, claim: Claim, outcome: Outcome) -> str:
        deadline = time.monotonic() + 10 * self._settings.lease_seconds
        while True:
            try:
                if not self._queue.finish(claim, outcome):
                    return "stopped"
                return outcome.cause or "succeeded"
            except OperationalError:
                if self._stopping.wait(IDLE_SECONDS) or time.monotonic() > deadline:
                    raise
