"""The job that scores an entry, and what its end writes into the entry."""

import io
import uuid
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel, Field

from rovebench.embeddings import MAX_UNPACKED_BYTES, load_embeddings
from rovebench.errors import listing
from rovebench.storage import Storage
from rovebench_leaderboard.benchmarks import column_of, mark_changed
from rovebench_leaderboard.forms import SEEDS_TO_RANK, Definition
from rovebench_leaderboard.scoring import Scorer, Scores, Seed
from rovebench_leaderboard.statistics import estimate
from rovebench_leaderboard.tables import benchmarks, entries
from rovebench_service.jobs.job import Job, Task

Files = list[tuple[str, str]]  # each seed's name, and its path in the storage


class Order(BaseModel):
    format_version: Literal[1] = 1
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)  # no two entries share a job
    definition: Definition
    files: Files
    deterministic: bool


def score_entry(storage: str, task: Task) -> bytes:
    order = Order.model_validate_json(task.payload)

    def seeds() -> Iterator[Seed]:
        for name, path in order.files:
            file = io.BytesIO((Storage(storage) / path).read())
            yield Seed(name, load_embeddings(file, max_unpacked_bytes=MAX_UNPACKED_BYTES).vectors)

    scores = Scorer(order.definition).score(seeds(), deterministic=order.deterministic)
    return scores.model_dump_json().encode()


def store_scores(db: sa.Connection, job: Job, result: bytes | None) -> None:
    waiting = entries.c.job == job.id
    entry = db.execute(sa.select(entries.c.benchmark, entries.c.deterministic).where(waiting))
    if not (row := entry.first()):
        return  # it was withdrawn or rerun meanwhile
    mark_changed(db, row.benchmark)
    values: dict[str, Any] = {"status": "failed", "unranked": f"Scoring failed. {job.error}"}
    if result is not None:
        headline = column_of(db, row.benchmark, benchmarks.c.summary)["headline"]
        scores = Scores.model_validate_json(result)
        values = scored_columns(scores, headline, deterministic=row.deterministic)
    db.execute(entries.update().where(waiting).values(job=None, **values))


def scored_columns(scores: Scores, headline: str, *, deterministic: bool) -> dict[str, Any]:
    reasons = []
    if not deterministic and (seeds := len(scores.per_seed)) < SEEDS_TO_RANK:
        reasons.append(
            f"It has {seeds} of the {SEEDS_TO_RANK} seeds that a rank needs, and is not declared "
            "deterministic."
        )
    if unconverged := [seed.name for seed in scores.per_seed if not seed.converged]:
        reasons.append(f"The tree did not converge for {listing(unconverged, 3)}.")
    return scores.model_dump(mode="json") | {
        "status": "scored",
        "unranked": " ".join(reasons) or None,
        "headline": asdict(scores.spreads[headline]),
        "estimates": {
            name: estimate(name, spread).model_dump() for name, spread in scores.spreads.items()
        },
    }
