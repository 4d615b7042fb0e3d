"""Adding, correcting, rerunning and withdrawing entries. Each is safe to repeat."""

import hashlib
import json
import logging
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Semaphore
from typing import IO, Any

import sqlalchemy as sa

from rovebench.embeddings import write_embeddings
from rovebench.errors import InputError
from rovebench.storage import Storage
from rovebench_leaderboard.access import OPERATOR, Caller, ForbiddenError
from rovebench_leaderboard.benchmarks import definition_of, mark_changed
from rovebench_leaderboard.forms import Correction, Definition, Submission, Training
from rovebench_leaderboard.jobs import Files, Order
from rovebench_leaderboard.reading import stored_entry
from rovebench_leaderboard.settings import Settings
from rovebench_leaderboard.tables import entries
from rovebench_leaderboard.uploads import checked_files
from rovebench_service.jobs.job import UnavailableError
from rovebench_service.jobs.queue import JobQueue

logger = logging.getLogger(__name__)

Uploads = Sequence[tuple[str, IO[bytes]]]

_UNPACKING = Semaphore(2)  # bounds the memory that uploads take
_DECLARED = ("method", "backbone", "pretraining", "code_url", "description", "deterministic")
_REPLACED = (*Training.model_fields, "files", "estimates", "per_seed")


class Entries:
    def __init__(self, engine: sa.Engine, queue: JobQueue, settings: Settings) -> None:
        self._engine, self._queue, self._settings = engine, queue, settings

    def submit(
        self,
        benchmark: str,
        submission: Submission,
        uploads: Uploads,
        caller: Caller,
        *,
        control: bool = False,
    ) -> int:
        definition = definition_of(self._engine, benchmark)
        _check_origin(submission, definition)
        with _checked(definition, submission, uploads) as (files, folder):
            identity = [caller.name, control, sorted(path for _, path in files)]
            key = hashlib.sha256(json.dumps(identity).encode()).hexdigest()
            with self._engine.connect() as db:
                self._check_backlog(db, benchmark, caller, key)
            self._store(folder)
        with self._engine.begin() as db:
            mark_changed(db, benchmark)
            if not (
                old := db.execute(entries.select().where(entries.c.request_key == key)).first()
            ):
                self._check_backlog(db, benchmark, caller, key)
                new = entries.insert().values(
                    **submission.model_dump(exclude={"fingerprint", "protocol"}),
                    **self._enqueue(db, definition, files, submission.deterministic),
                    benchmark=benchmark,
                    request_key=key,
                    created=time.time(),
                    submitter=caller.name,
                    control=control,
                    rerun=False,
                    withdrawn=False,
                )
                return db.execute(new.returning(entries.c.id)).scalar_one()
            if any(getattr(old, name) != getattr(submission, name) for name in _DECLARED):
                raise InputError(
                    f"These files are already your entry {old.id}, described differently. "
                    "Correct that with `rovebench leaderboard edit`, or withdraw it first."
                )
            if old.status == "failed":
                _update(db, old.id, **self._enqueue(db, definition, old.files, old.deterministic))
            return old.id

    def rerun(self, entry_id: int, training: Training, uploads: Uploads) -> None:
        """Put the operator's embeddings in place of the submitter's, whose scores are kept."""
        with self._engine.connect() as db:
            definition = definition_of(self._engine, stored_entry(db, entry_id).benchmark)
        with _checked(definition, training, uploads) as (files, folder):
            self._store(folder)
        with self._engine.begin() as db:
            old = _locked(db, entry_id, OPERATOR)
            values = training.model_dump() | {"rerun": True}
            if not old.rerun:
                values["self_reported"] = {name: getattr(old, name) for name in _REPLACED}
            values |= self._enqueue(db, definition, files, training.deterministic)
            _update(db, entry_id, **values)
        if old.job:
            self._queue.cancel(old.job)

    def correct(self, entry_id: int, correction: Correction, caller: Caller) -> None:
        with self._engine.begin() as db:
            if _locked(db, entry_id, caller).rerun and not caller.is_operator:
                raise ForbiddenError(
                    f"The operator has rerun entry {entry_id} as it is described. Ask them."
                )
            if changes := correction.model_dump(exclude_none=True):
                _update(db, entry_id, **changes)

    def withdraw(self, entry_id: int, caller: Caller) -> None:
        """Hide the entry. It still counts among those that its submitter has made."""
        with self._engine.begin() as db:
            old = _locked(db, entry_id, caller, withdrawn_too=True)
            _update(db, entry_id, withdrawn=True, request_key=None, job=None)
        if old.job:
            self._queue.cancel(old.job)

    def _check_backlog(self, db: sa.Connection, benchmark: str, caller: Caller, key: str) -> None:
        theirs = (entries.c.benchmark == benchmark) & (entries.c.submitter == caller.name)
        theirs &= entries.c.request_key != key
        unscored = db.execute(sa.select(sa.func.count(entries.c.job)).where(theirs)).scalar_one()
        if unscored >= self._settings.max_unscored_entries and not caller.is_operator:
            raise InputError(
                f"You are at the limit of {unscored} entries that wait for their scores. "
                "Submit again when one is scored."
            )

    def _store(self, folder: Path) -> None:
        try:
            Storage(self._settings.storage).upload(folder)
        except OSError:
            logger.exception("Embeddings could not be stored.")
            raise UnavailableError("The storage is down or full. Try again later.") from None

    def _enqueue(
        self, db: sa.Connection, definition: Definition, files: Files, deterministic: bool
    ) -> dict[str, Any]:
        """Start a job, and return the columns of an entry that waits for it."""
        order = Order(definition=definition, files=files, deterministic=deterministic)
        job = self._queue.submit(order.model_dump_json().encode(), connection=db)
        waiting = {"job": job.id, "status": "scoring", "unranked": "It is being scored."}
        unknown = dict.fromkeys(("estimates", "headline", "spreads", "per_seed"))
        return waiting | unknown | {"files": files, "seeds": len(files)}


@contextmanager
def _checked(
    definition: Definition, training: Training, uploads: Uploads
) -> Iterator[tuple[Files, Path]]:
    """Yield the files, if all are sound, and a folder that holds them as the storage will."""
    with _UNPACKING, tempfile.TemporaryDirectory() as scratch:
        named = [(name, Path(scratch, f"{n}.npz")) for n, (name, _) in enumerate(uploads)]
        for (_, upload), (_, path) in zip(uploads, named, strict=True):
            with path.open("wb") as file:
                shutil.copyfileobj(upload, file)
        checked = checked_files(named, definition.photos, deterministic=training.deterministic)
        files, folder = [], Path(scratch, "sound")
        for (digest, embeddings), (name, _) in zip(checked, named, strict=True):
            files.append((name, f"leaderboard/{definition.name}/{digest}.npz"))
            write_embeddings(embeddings, folder / files[-1][1])
        yield files, folder


def _check_origin(submission: Submission, definition: Definition) -> None:
    for name in ("protocol", "fingerprint"):
        given, wanted = getattr(submission, name), getattr(definition, name)
        if given not in (None, wanted):
            raise InputError(
                f"The sweep's {name} is {given}, but that of {definition.name} is {wanted}. Run it "
                f"on the benchmark's photos and tree, with --protocol {definition.protocol} and "
                f"--split-seed {definition.split_seed}."
            )


def _locked(
    db: sa.Connection, entry_id: int, caller: Caller, *, withdrawn_too: bool = False
) -> sa.Row[Any]:
    entry = stored_entry(db, entry_id, withdrawn_too=withdrawn_too)
    if not caller.is_operator and entry.submitter != caller.name:
        raise ForbiddenError(
            f"Entry {entry_id} is not yours. A token changes only its own entries."
        )
    mark_changed(db, entry.benchmark)
    return stored_entry(db, entry_id, withdrawn_too=withdrawn_too)


def _update(db: sa.Connection, entry_id: int, **values: Any) -> None:
    db.execute(entries.update().where(entries.c.id == entry_id).values(**values))
