"""Run `rb` processes under a time limit, and leave none behind."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from threading import Thread

from rovebench.errors import InputError, RovebenchError
from rovebench.phylo.posterior.settings import InferenceSettings

SCRIPT = "run.Rev"
_SCREEN_ROW = re.compile(r"(\d+) +\|")


def run_scripts(
    folders: Sequence[Path], settings: InferenceSettings, *, on_generations: Callable[[int], None]
) -> None:
    """Run the script in each folder, a few at once. The first failure stops them all."""
    program = shutil.which("rb")
    if program is None:
        raise InputError(
            "RevBayes (rb) is not on the PATH. Install version 1.4.0 from "
            "https://revbayes.github.io, or use the native engine, which samples the same model."
        )
    deadline = time.monotonic() + settings.time_limit
    waiting = deque(folders)
    started: list[_Process] = []
    with contextlib.ExitStack() as stack:
        while (running := sum(not process.has_finished() for process in started)) or waiting:
            if time.monotonic() > deadline:
                raise RovebenchError(
                    f"RevBayes was stopped at the time limit of {settings.time_limit:g} seconds. "
                    "Raise the limit, ask for fewer moves, or use the native engine."
                )
            if waiting and running < settings.chains_at_once():
                started.append(_Process(Path(program).absolute(), waiting.popleft()))
                stack.callback(started[-1].stop)
            else:
                time.sleep(0.05)
            on_generations(sum(process.generations for process in started))


def cause_of_failure(console: Sequence[str]) -> str:
    """Pick what went wrong out of the last lines that rb printed."""
    lines = [" ".join(line.split()) for line in console if line.strip()]
    first = next((at for at, line in enumerate(lines) if "error" in line.lower()), -3)
    return "\n".join(lines[first:]) or "(nothing)"


class _Process:
    def __init__(self, program: Path, folder: Path) -> None:
        self.generations = 0
        self._console: deque[str] = deque(maxlen=20)
        self._stopped = False
        # Should this program be killed outright, rb dies when it next writes to the pipe.
        self._process = subprocess.Popen(
            [program, SCRIPT],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
        self._reader = Thread(target=self._read, daemon=True)
        self._reader.start()

    def has_finished(self) -> bool:
        """Say whether rb has ended well, and raise if it has ended badly."""
        code = self._process.poll()
        if code is None:
            return False
        self.stop()
        if code < 0:
            raise RovebenchError(
                f"RevBayes was killed by signal {-code} ({signal.strsignal(-code)}). If nobody "
                "stopped it, it may have run out of memory: use fewer threads or the native engine."
            )
        if code > 0:
            raise RovebenchError(
                f"RevBayes failed with exit code {code}. Check that `rb --version` is 1.4.0, or "
                f"use the native engine. It said:\n{cause_of_failure(list(self._console))}"
            )
        return True

    def stop(self) -> None:
        if self._stopped:
            return
        self._stopped = True
        if hasattr(os, "killpg"):  # rb may be a wrapper script, with children of its own
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait()
        self._reader.join(timeout=5)

    def _read(self) -> None:
        with self._process.stdout or contextlib.nullcontext(()) as console:
            for line in console:
                if row := _SCREEN_ROW.match(line):
                    self.generations = int(row[1])
                else:
                    self._console.append(line)
