"""The job that scores an entry, and what its end writes into the entry."""

import io
import math
import uuid
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel, Field

from rovebench.embeddings import MAX_UNPACKED_BYTES, load_embeddings
from rovebench.errors import listing
from rovebench.files import naming
from rovebench.storage import Storage
from rovebench_leaderboard.benchmarks import column_of, mark_changed
from rovebench_leaderboard.forms import SEEDS_TO_RANK, Definition, Suite, part_and_seed
from rovebench_leaderboard.scoring import Scorer, Scores, Seed
from rovebench_leaderboard.statistics import estimate
from rovebench_leaderboard.suites import means
from rovebench_leaderboard.tables import benchmarks, entries
from rovebench_leaderboard.views import NOT_CONVERGED, Benchmark, Part, SeedScores
from rovebench_service.jobs.job import Job, Task

Files = list[tuple[str, str]]  # each seed's name, and its path in the storage


class Order(BaseModel):
    format_version: Literal[1] = 1
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)  # no two entries share a job
    definition: Definition | Suite
    files: Files
    deterministic: bool


def score_entry(storage: str, task: Task) -> bytes:
    order = Order.model_validate_json(task.payload)

    def seed(name: str, path: str) -> Seed:
        file = io.BytesIO((Storage(storage) / path).read())
        return Seed(name, load_embeddings(file, max_unpacked_bytes=MAX_UNPACKED_BYTES).vectors)

    if isinstance(order.definition, Suite):
        scores = Scores(per_seed=[], spreads={})
        named = [(*part_and_seed(name), path) for name, path in order.files]
        for at, fold in enumerate(order.definition.parts):
            scorer = Scorer(fold)
            for place, file in enumerate(file for part, *file in named if part == at):
                with naming(f"{fold.label}, {file[0]}"):
                    found = scorer.whole(seed(*file), place)
                scores.per_seed.append(found.model_copy(update={"part": at}))
    else:
        seeds = (seed(*file) for file in order.files)
        scores = Scorer(order.definition).score(seeds, deterministic=order.deterministic)
    return scores.model_dump_json().encode()


def store_scores(db: sa.Connection, job: Job, result: bytes | None) -> None:
    waiting = entries.c.job == job.id
    entry = db.execute(sa.select(entries.c.benchmark, entries.c.deterministic).where(waiting))
    if not (row := entry.first()):
        return  # it was withdrawn or rerun meanwhile
    mark_changed(db, row.benchmark)
    values: dict[str, Any] = {"status": "failed", "unranked": f"Scoring failed. {job.error}"}
    if result is not None:
        benchmark = Benchmark(**column_of(db, row.benchmark, benchmarks.c.summary))
        scores = Scores.model_validate_json(result)
        if benchmark.parts:
            values = _suite_columns(scores.per_seed, benchmark.parts)
        else:
            values = scored_columns(scores, benchmark.headline, deterministic=row.deterministic)
    db.execute(entries.update().where(waiting).values(job=None, **values))


def scored_columns(scores: Scores, headline: str, *, deterministic: bool) -> dict[str, Any]:
    reasons = []
    if not deterministic and (seeds := len(scores.per_seed)) < SEEDS_TO_RANK:
        reasons.append(
            f"It has {seeds} of the {SEEDS_TO_RANK} seeds that a rank needs, and is not declared "
            "deterministic."
        )
    if unconverged := [seed.name for seed in scores.per_seed if not seed.converged]:
        reasons.append(f"{NOT_CONVERGED} for {listing(unconverged, 3)}.")
    estimates = {name: estimate(name, spread) for name, spread in scores.spreads.items()}
    for name in scores.per_seed[0].errors:
        errors = [seed.errors[name] for seed in scores.per_seed]
        estimates[name].error = math.hypot(*errors) / len(errors)
    return scores.model_dump(mode="json") | {
        "status": "scored",
        "unranked": " ".join(reasons) or None,
        "headline": asdict(scores.spreads[headline]),
        "estimates": {name: found.model_dump() for name, found in estimates.items()},
    }


def _suite_columns(trials: Sequence[SeedScores], parts: Sequence[Part]) -> dict[str, Any]:
    """One seed is enough for a rank: its luck is part of how the folds differ."""
    imprecise = [
        f"{parts[trial.part or 0].label}, {trial.name} (error {trial.errors['relative_align']:.4f})"
        for trial in trials
        if not trial.converged
    ]
    return {
        "status": "scored",
        "unranked": f"{NOT_CONVERGED} for {listing(imprecise, 3)}." if imprecise else None,
        "estimates": {name: found.model_dump() for name, found in means(parts, trials).items()},
        "per_seed": [trial.model_dump() for trial in trials],
        "trials": [trial.model_dump(include={"part", "scores", "converged"}) for trial in trials],
    }
