"""One attempt in a process of its own, because only a process can be stopped at any moment."""

import logging
import multiprocessing
import os
import shutil
import signal
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from logging.handlers import BufferingHandler
from multiprocessing.connection import Connection, wait
from pathlib import Path
from threading import Thread

import psutil

from rovebench.errors import InputError, RovebenchError
from rovebench_service.jobs.job import Handler, Outcome, Stopped, Task, UnavailableError
from rovebench_service.logs import log_as_json

logger = logging.getLogger(__name__)

GRACE_SECONDS = 2
_CONTEXT = multiprocessing.get_context("forkserver")


def prepare(modules: Sequence[str]) -> None:
    """Import the modules once, into the process from which every job's process is forked."""
    _CONTEXT.set_forkserver_preload([__name__, *modules])
    first = _CONTEXT.Process(daemon=True)
    first.start()
    first.join()


def abort_preparing() -> None:
    """End an import that may be compiling, and would outlive the replica."""
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if "multiprocessing.forkserver" in " ".join(child.cmdline()):
                child.kill()


class JobProcess:
    def __init__(self, handler: Handler, task: Task) -> None:
        self._scratch = os.path.realpath(tempfile.mkdtemp(prefix="rovebench-job-"))
        self._pipe, their_end = _CONTEXT.Pipe(duplex=False)
        self._process = _CONTEXT.Process(
            target=_run, args=(handler, task, their_end, self._scratch)
        )
        with their_end:
            self._process.start()

    def outcome(self, seconds: float) -> Outcome | None:
        """Return the outcome if it comes within this time."""
        if not self._pipe.poll(seconds):
            return None
        try:
            return self._pipe.recv()
        except (EOFError, OSError):
            self._process.join(GRACE_SECONDS)
            self._kill_orphans()
            error = f"Its process died with code {self._process.exitcode}. It may lack memory."
            return Outcome(error=error, cause="error", retry=True)

    def interrupt(self) -> None:
        """Give the handler a moment to undo what it has started elsewhere."""
        self._process.terminate()
        self._pipe.poll(GRACE_SECONDS)

    def close(self) -> None:
        if self._process.is_alive():
            with suppress(psutil.NoSuchProcess):
                process = psutil.Process(self._process.pid)
                process.suspend()  # or it could start another child meanwhile
                _kill_with_children(process)
        self._process.join()
        self._pipe.close()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _kill_orphans(self) -> None:
        """The children of a dead process can be told only by the folder that they work in."""
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if Path(process.cwd()).is_relative_to(self._scratch):
                    process.kill()


def _kill_with_children(process: psutil.Process) -> None:
    for member in (*process.children(recursive=True), process):
        with suppress(psutil.NoSuchProcess):
            member.kill()


def _run(handler: Handler, task: Task, pipe: Connection, scratch: str) -> None:
    os.setsid()  # Ctrl-C is for the replica, which then hands the job back
    signal.signal(signal.SIGTERM, _raise_stopped)
    Thread(target=_die_with_replica, args=(scratch,), daemon=True).start()
    tempfile.tempdir = scratch
    log_as_json()
    said = BufferingHandler(capacity=1000)
    said.setLevel(logging.WARNING)
    for library in ("rovebench", "rovebench_service.client"):
        logging.getLogger(library).addHandler(said)
    outcome = _attempt(handler, task)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    warnings = dict.fromkeys(_storable(record.getMessage()) for record in said.buffer)
    try:
        pipe.send(replace(outcome, warnings=tuple(warnings)))
    except BrokenPipeError:
        _die_with_replica(scratch)


def _attempt(handler: Handler, task: Task) -> Outcome:
    try:
        return Outcome(result=handler(task))
    except InputError as error:
        return Outcome(error=_storable(error), cause="input")
    except RovebenchError as error:
        passing = isinstance(error, UnavailableError)
        return Outcome(error=_storable(error), cause="error", retry=passing)
    except Stopped:
        return Outcome(error="Its process was told to stop.", cause="error", retry=True)
    except Exception as error:
        logger.exception("A job raised.", extra={"fields": {"job": task.id}})
        message = f"It raised {type(error).__name__}. The service's log has the details."
        return Outcome(error=message, cause="error", retry=True)


def _storable(message: object) -> str:
    """Messages quote users' names, and PostgreSQL stores neither NUL nor surrogates."""
    return str(message)[:10_000].replace("\0", "\\0").encode(errors="backslashreplace").decode()


def _raise_stopped(*_signal: object) -> None:
    raise Stopped


def _die_with_replica(scratch: str) -> None:
    if replica := multiprocessing.parent_process():
        wait([replica.sentinel])
        shutil.rmtree(scratch, ignore_errors=True)
        _kill_with_children(psutil.Process())
