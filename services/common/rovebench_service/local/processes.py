"""Child processes that end with their parent, each with a log."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from rovebench.errors import RovebenchError

_ROTATE_BYTES = 20 * 2**20
_SHOWN_LINES = 12
_SHOWN_BYTES = 3000


class Child:
    def __init__(
        self, name: str, command: Sequence[str], variables: Mapping[str, str], log: Path
    ) -> None:
        self.name, self.log = name, log
        if log.exists() and log.stat().st_size > _ROTATE_BYTES:
            log.replace(log.with_suffix(".old.log"))
        with log.open("ab") as output:
            self._log_start = output.tell()
            self.guard = subprocess.Popen(
                [sys.executable, "-P", "-m", "rovebench_service.local.guard", *command],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=variables,
                start_new_session=True,  # Ctrl-C goes to the parent alone, which stops them in turn
            )

    def failure(self) -> RovebenchError:
        code = self.guard.returncode
        how = f"exited with code {code}"
        if code < 0 or code - 128 in set(signal.Signals):
            how = f"was ended by {signal.Signals(-code if code < 0 else code - 128).name}"
        with self.log.open("rb") as file:
            file.seek(max(self._log_start, self.log.stat().st_size - _SHOWN_BYTES))
            last = file.read().decode(errors="replace").splitlines()[-_SHOWN_LINES:]
        return RovebenchError(
            "\n  ".join([f"{self.name} {how}, so all was stopped. The end of {self.log}:", *last])
        )


class Children:
    """Leaving the block stops them all."""

    def __init__(self, logs: Path) -> None:
        self._logs = logs
        self._running: list[Child] = []

    def __enter__(self) -> "Children":
        return self

    def __exit__(self, *_: object) -> None:
        for child in self._running:
            if child.guard.stdin:
                child.guard.stdin.close()
        for child in self._running:
            child.guard.wait()
            with suppress(OSError):  # its group is empty, unless the guard was killed or missed one
                os.killpg(child.guard.pid, signal.SIGKILL)

    def start(self, name: str, command: Sequence[str], variables: Mapping[str, str]) -> Child:
        self._logs.mkdir(exist_ok=True)
        self._running.append(Child(name, command, variables, self._logs / f"{name.lower()}.log"))
        return self._running[-1]

    def wait_until(self, done: Callable[[], bool], *, may_end: Iterable[Child] = ()) -> None:
        """Wait, and raise if a child ends meanwhile, unless one that may does so successfully."""
        passing = set(may_end)
        while True:
            for child in list(self._running):
                if child.guard.poll() is None:
                    continue
                if child.guard.returncode or child not in passing:
                    raise child.failure()
            if done():
                return
            time.sleep(0.2)

    def finish(self, tasks: Sequence[Child]) -> None:
        """Wait for children that do one thing and exit."""
        self.wait_until(lambda: all(task.guard.returncode == 0 for task in tasks), may_end=tasks)
        for task in tasks:
            task.guard.communicate()
            self._running.remove(task)
