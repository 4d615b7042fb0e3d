"""Runs a command until it ends or standard input closes, then ends all that it started.

The parent holds the other end of standard input, so even one that is killed leaves nothing running.
"""

import subprocess
import sys
from contextlib import suppress
from itertools import count
from select import select

import psutil

GRACE_SECONDS = 25  # a service may take 20 to hand back its jobs


def _remember_descendants(family: set[psutil.Process]) -> None:
    """Once a process has died, nothing says whose children its orphans were."""
    family.update(psutil.Process().children(recursive=True))
    family -= {member for member in family if not member.is_running()}


def main(command: list[str]) -> int:
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    family: set[psutil.Process] = set()
    for turn in count():
        if process.poll() is not None or select([sys.stdin], [], [], 0.25)[0]:
            break
        if turn % 20 == 0:  # it reads the whole table of processes
            _remember_descendants(family)
    _remember_descendants(family)
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(GRACE_SECONDS)
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    code = process.wait()
    return code if code >= 0 else 128 - code  # as a shell reports a signal


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
