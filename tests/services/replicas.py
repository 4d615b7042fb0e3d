"""Real service processes on loopback."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass, is_dataclass
from pathlib import Path

import httpx
import numpy as np
import psutil

from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench_service.database import Database
from tests.phylo.posteriors import FOLDER
from tests.servers import NO_TELEMETRY, free_ports, running, wait_for

TOKEN = "service-token-for-tests"
AUTHORIZED = {"Authorization": f"Bearer {TOKEN}"}


@dataclass
class Replica:
    url: str
    process: subprocess.Popen
    log: Path

    def lines(self):
        return [json.loads(line) for line in self.log.read_text().split("\n")[:-1]]

    def wait_until_ready(self):
        wait_for(lambda: self.process.poll() is not None or self._is_ready())
        assert self.process.poll() is None, self.log.read_text()

    def _is_ready(self):
        return httpx.get(f"{self.url}/readyz", verify=False).is_success


@contextmanager
def replica(service, folder, database_url, *, variables=None, wait=True, **settings):
    """Run `python -m rovebench_<service>`. Each setting becomes ROVEBENCH_<NAME>."""
    (port,) = free_ports(1)
    settings = {"port": port, "service_token": TOKEN, "database_url": database_url} | settings
    named = {f"ROVEBENCH_{name.upper()}": str(value) for name, value in settings.items()}
    environment = NO_TELEMETRY | named | (variables or {})
    log = folder / f"{service}-{port}.log"
    with running([sys.executable, "-m", f"rovebench_{service}"], log, environment) as process:
        started = Replica(f"http://127.0.0.1:{settings['port']}", process, log)
        if wait:
            started.wait_until_ready()
        yield started


class StandInRevBayes:
    """An `rb` that waits until it is released, then gives the output of a real RevBayes run.

    That run has 12 taxa and 100 draws, which is what `SETTINGS` ask for.
    """

    SETTINGS = InferenceSettings(engine="revbayes", moves=5500, chains=2)

    def __init__(self, folder):
        self._gate, self._pids = folder / "gate", folder / "pids"
        self.path = f"{folder}{os.pathsep}{os.environ['PATH']}"
        recorded = FOLDER / "output"
        (folder / "rb").write_text(
            f"#!/bin/sh\necho $$ >> '{self._pids}'\n"
            f"until [ -e '{self._gate}' ]; do sleep 0.1; done\n"
            f"sed 's/t12/t00/; s/t0\\([0-9]\\)/t\\1/g' '{recorded}/run.trees' > run.trees\n"
            f"cp '{recorded}/run.log' .\n"
        )
        (folder / "rb").chmod(0o755)
        self.hold()

    def hold(self):
        self._gate.unlink(missing_ok=True)
        self._pids.write_text("")

    def release(self):
        self._gate.touch()

    def started(self):
        return [int(pid) for pid in self._pids.read_text().split()]

    def running(self):
        return [pid for pid in self.started() if is_running(pid)]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def migrated(url, *schemas):
    for schema in schemas:
        database = Database(url, schema)
        database.migrate()
        database.engine.dispose()
    return url


def plain(value):
    """Return a Result, TreeSample or Tree as values that compare bit by bit, without run times."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, tuple):
        return [plain(item) for item in value]
    if is_dataclass(value):
        return {name: plain(item) for name, item in vars(value).items() if name != "seconds"}
    return value
