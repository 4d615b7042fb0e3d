"""`rovebench up`, for the length of a test."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

from tests.servers import NO_TELEMETRY, wait_for


@contextmanager
def platform_up(folder, variables=None):
    """Yield what `--json` prints, and the process. Ends as Ctrl-C would."""
    command = [sys.executable, "-m", "rovebench", "up", "--folder", folder, "--port", "0", "--json"]
    printed, errors = (folder.with_name(f"{folder.name}.{kind}") for kind in ("json", "errors"))
    with printed.open("w") as stdout, errors.open("w") as stderr:
        process = subprocess.Popen(
            command, stdout=stdout, stderr=stderr, env=os.environ | NO_TELEMETRY | (variables or {})
        )
    try:
        wait_for(lambda: process.poll() is not None or json.loads(printed.read_text()), 600)
        assert process.poll() is None, errors.read_text()
        yield SimpleNamespace(**json.loads(printed.read_text()), process=process, errors=errors)
    finally:
        process.send_signal(signal.SIGINT)
        process.wait()
