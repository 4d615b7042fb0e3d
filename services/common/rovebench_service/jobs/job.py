"""A job, as clients and handlers see it. Cheap to import."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from rovebench.errors import RovebenchError

State = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Cause = Literal["input", "time_limit", "error"]
OPEN_STATES = ("queued", "running")


class Job(BaseModel):
    id: str
    state: State
    attempts: int = Field(description="Above 1 if a replica or a process was lost meanwhile.")
    created: datetime
    started: datetime | None
    ended: datetime | None
    cause: Cause | None = Field(description="Why the job failed.")
    error: str | None
    warnings: list[str]

    @property
    def has_ended(self) -> bool:
        return self.state not in OPEN_STATES


@dataclass(frozen=True)
class Task:
    id: str  # the job's, the same in every attempt
    payload: bytes


@dataclass(frozen=True)
class Outcome:
    """Of one attempt: a result, or an error."""

    result: bytes | None = None
    error: str | None = None
    cause: Cause | None = None
    retry: bool = False
    warnings: tuple[str, ...] = ()


Handler = Callable[[Task], bytes]


class UnavailableError(RovebenchError):
    """A service is down or busy, so that a later try may succeed."""


class Stopped(BaseException):
    """Raised in a handler whose job is cancelled or over time, shortly before it is killed."""
