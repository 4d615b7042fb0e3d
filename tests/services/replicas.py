"""Real service processes on loopback."""

import json
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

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
