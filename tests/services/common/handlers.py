"""Job handlers that misbehave. A job's process imports them, so they are not in a test file."""

import logging
import os
import signal
import subprocess
import tempfile
from pathlib import Path

from rovebench.errors import InputError, RovebenchError


def act(task):
    action, _, note = task.payload.decode().partition(" ")
    if action == "refuse":
        raise InputError("The name 'a\0\ud800' is bad.")
    if action == "fail":
        raise RovebenchError("It cannot be done.")
    if action == "raise":
        raise KeyError("a secret")
    if action in ("spin", "die"):
        child = subprocess.Popen(["sleep", "600"], start_new_session=True, cwd=tempfile.mkdtemp())
        with Path(note).open("a") as file:
            print(os.getpid(), child.pid, file=file)
        if action == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        sum(range(10**15))  # like compiled code, this heeds no signal
    logging.getLogger("rovebench.anything").warning("Mind the gap.")
    return task.payload.upper()
