"""Jobs in two tables. Each change of state is one conditional UPDATE, so replicas cannot clash."""

import hashlib
import uuid
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from importlib.metadata import version
from threading import Event
from typing import Any, get_args

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from rovebench_service.database import Database, clock
from rovebench_service.jobs.job import OPEN_STATES, Job, Outcome, State, Task, UnavailableError
from rovebench_service.jobs.tables import job_tables
from rovebench_service.settings import ServiceSettings

OnEnd = Callable[[sa.Connection, Job, bytes | None], None]

_RELEASE = version("rovebench").encode()


@dataclass(frozen=True)
class Claim:
    task: Task
    lease: str
    attempt: int


class JobQueue:
    """`on_end` runs once for each job, in the transaction that ends it, with any result."""

    def __init__(
        self, database: Database, settings: ServiceSettings, *, on_end: OnEnd | None = None
    ) -> None:
        self.settings = settings
        self.arrival = Event()  # saves this replica's workers the wait for their next look
        self._engine, self._on_end = database.engine, on_end
        self._now = clock(database.engine)
        self._insert = sqlite.insert if database.is_sqlite else postgresql.insert
        self._jobs, self._data = job_tables(sa.MetaData(), f"{database.schema.service}_jobs")

    def submit(self, payload: bytes, *, connection: sa.Connection | None = None) -> Job:
        """Return the job that has this payload, which is new unless one is open or succeeded."""
        jobs, job_id = self._jobs, uuid.uuid4().hex
        digest = hashlib.sha256(_RELEASE)
        digest.update(payload)
        key = digest.hexdigest()
        with nullcontext(connection) if connection else self._engine.begin() as db:
            if row := db.execute(jobs.select().where(jobs.c.request_key == key)).first():
                return _job(row)
            self.check_room(db)
            new = self._insert(jobs).values(
                id=job_id,
                request_key=key,
                state="queued",
                attempts=0,
                created=self._now,
                warnings=[],
            )
            # The update changes nothing, but returns the row of a request that came just before.
            new = new.on_conflict_do_update(
                index_elements=["request_key"], set_={"request_key": key}
            )
            job = _job(db.execute(new.returning(jobs)).one())
            if job.id == job_id:
                db.execute(self._data.insert().values(job=job_id, role="payload", content=payload))
        self.arrival.set()
        return job

    def check_room(self, db: sa.Connection) -> None:
        waiting = db.execute(sa.select(sa.func.count()).where(self._jobs.c.state == "queued"))
        if waiting.scalar_one() >= self.settings.max_waiting_jobs:
            raise UnavailableError(
                f"The limit of {self.settings.max_waiting_jobs:,} waiting jobs is reached. "
                "Try again later."
            )

    def job(self, job_id: str) -> Job | None:
        with self._engine.connect() as db:
            row = db.execute(self._jobs.select().where(self._jobs.c.id == job_id)).first()
        return _job(row) if row else None

    def result(self, job_id: str) -> bytes | None:
        with self._engine.connect() as db:
            return self._content(db, job_id, "result")

    def cancel(self, job_id: str) -> Job | None:
        """Cancel the job unless it has ended, and return it."""
        jobs = self._jobs
        self._end((jobs.c.id == job_id) & jobs.c.state.in_(OPEN_STATES), "cancelled", Outcome())
        return self.job(job_id)

    def counts(self) -> dict[str, int]:
        by_state = sa.select(self._jobs.c.state, sa.func.count()).group_by(self._jobs.c.state)
        with self._engine.connect() as db:
            return dict.fromkeys(get_args(State), 0) | {
                row[0]: row[1] for row in db.execute(by_state)
            }

    def claim(self) -> Claim | None:
        """Take the oldest job that waits, or whose replica has stopped renewing its lease."""
        jobs, lease = self._jobs, uuid.uuid4().hex
        abandoned = self._abandoned() & (jobs.c.attempts < self.settings.job_attempts)
        oldest = (
            sa.select(jobs.c.id)
            .where((jobs.c.state == "queued") | abandoned)
            .order_by(jobs.c.created)
            .limit(1)
            .with_for_update(skip_locked=True)
        )
        taking = jobs.update().where(jobs.c.id == oldest.correlate(None).scalar_subquery())
        taking = taking.values(
            state="running",
            attempts=jobs.c.attempts + 1,
            lease=lease,
            lease_ends=self._now + self.settings.lease_seconds,
            started=self._now,
        )
        with self._engine.begin() as db:
            if not (row := db.execute(taking.returning(jobs.c.id, jobs.c.attempts)).first()):
                return None
            payload = self._content(db, row.id, "payload") or b""
        return Claim(Task(row.id, payload), lease, row.attempts)

    def renew(self, claim: Claim) -> bool:
        """Extend the lease. False means that the job is cancelled, or has passed to another."""
        return self._update(claim, lease_ends=self._now + self.settings.lease_seconds)

    def release(self, claim: Claim) -> None:
        """Put the job back, without counting the attempt."""
        self._update(claim, state="queued", lease=None, attempts=claim.attempt - 1)

    def finish(self, claim: Claim, outcome: Outcome) -> bool:
        """Store the outcome, unless the claim has lapsed."""
        if outcome.retry and claim.attempt < self.settings.job_attempts:
            return self._update(claim, state="queued", lease=None)
        state: State = "failed" if outcome.result is None else "succeeded"
        return self._end(self._held(claim), state, outcome)

    def tidy(self) -> None:
        """Fail the abandoned jobs that have no attempt left, and forget old jobs."""
        jobs, attempts = self._jobs, self.settings.job_attempts
        error = f"Its replica was lost in the last of {attempts} attempts. It may lack memory."
        spent = self._abandoned() & (jobs.c.attempts >= attempts)
        self._end(spent, "failed", Outcome(error=error, cause="error"))
        with self._engine.begin() as db:
            long_ago = self._now - self.settings.keep_jobs_days * 86400
            db.execute(jobs.delete().where(jobs.c.ended < long_ago))

    def _abandoned(self) -> sa.ColumnElement[bool]:
        return (self._jobs.c.state == "running") & (self._jobs.c.lease_ends < self._now)

    def _held(self, claim: Claim) -> sa.ColumnElement[bool]:
        return (self._jobs.c.id == claim.task.id) & (self._jobs.c.lease == claim.lease)

    def _update(self, claim: Claim, **values: object) -> bool:
        with self._engine.begin() as db:
            changing = self._jobs.update().where(self._held(claim)).values(**values)
            return db.execute(changing).rowcount == 1

    def _end(self, which: sa.ColumnElement[bool], state: State, outcome: Outcome) -> bool:
        jobs, data = self._jobs, self._data
        ending = jobs.update().where(which).values(state=state, lease=None, ended=self._now)
        ending = ending.values(cause=outcome.cause, error=outcome.error, warnings=outcome.warnings)
        if state != "succeeded":
            ending = ending.values(request_key=None)  # so that the request may be made again
        with self._engine.begin() as db:
            rows = db.execute(ending.returning(jobs)).all()
            for row in rows:
                db.execute(data.delete().where((data.c.job == row.id) & (data.c.role == "payload")))
                if outcome.result is not None:
                    db.execute(
                        data.insert().values(job=row.id, role="result", content=outcome.result)
                    )
                if self._on_end:
                    self._on_end(db, _job(row), outcome.result)
        return bool(rows)

    def _content(self, db: sa.Connection, job_id: str, role: str) -> bytes | None:
        data = self._data
        return db.scalar(sa.select(data.c.content).where(data.c.job == job_id, data.c.role == role))


def _job(row: sa.Row[Any]) -> Job:
    return Job.model_validate(row, from_attributes=True)
