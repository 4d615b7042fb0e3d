"""Opening what earlier releases wrote. Each has a folder here, made by write_release.py."""

import json
import sqlite3
import sys
import tarfile
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.servers import free_ports, running, wait_for

WRITTEN_IN = Path("/tmp/release")
OPERATOR_TOKEN = "operator-token-for-tests"
SERVICE_TOKEN = "service-token-for-tests"
SUBMITTER_TOKEN = "submitter-token-for-tests"  # of "First lab"
REVOKED_TOKEN = "revoked-token-for-tests"
FOR_EVER = {"ROVEBENCH_KEEP_JOBS_DAYS": "100000"}  # or the stored jobs would expire


@dataclass(frozen=True)
class Release:
    name: str

    @property
    def folder(self):
        return Path(__file__).with_name(self.name)

    def pinned(self, name):
        return read_json(self.folder / f"{name}.json")

    def unpack(self, part, parent):
        """Return a fresh copy of inputs, outputs, sweeps, dinov2, platform or served."""
        with tarfile.open(self.folder / f"{part}.tar.xz") as archive:
            archive.extractall(parent, filter="data")
        for store in (parent / part).glob("*/mlflow.db"):
            _point_artifacts_at(parent, store)
        return parent / part


RELEASES = [Release(folder.name) for folder in sorted(Path(__file__).parent.glob("[0-9]*"))]


def read_json(file):
    return json.loads(file.read_text("utf-8"))


def _point_artifacts_at(parent, store):
    # MLflow keeps absolute paths, and would write to where the release once ran.
    with closing(sqlite3.connect(store)) as db, db:
        for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
            change = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
            db.execute(change, (str(WRITTEN_IN), str(parent)))


@dataclass(frozen=True)
class Leaderboard:
    url: str

    def variables(self, token=SUBMITTER_TOKEN):
        return {"ROVEBENCH_LEADERBOARD_URL": self.url, "ROVEBENCH_TOKEN": token}


@contextmanager
def leaderboard_of(release, parent):
    """Run today's leaderboard on a fresh copy of the release's database and files."""
    platform, (port,) = release.unpack("platform", parent), free_ports(1)
    settings = {
        "ROVEBENCH_PORT": str(port),
        "ROVEBENCH_DATABASE_URL": f"sqlite:///{platform}/leaderboard.db",
        "ROVEBENCH_STORAGE": str(platform / "storage"),
        "ROVEBENCH_SERVICE_TOKEN": SERVICE_TOKEN,
        "ROVEBENCH_OPERATOR_TOKEN": OPERATOR_TOKEN,
    }
    url, log = f"http://127.0.0.1:{port}", parent / "leaderboard.log"
    with running([sys.executable, "-m", "rovebench_leaderboard"], log, settings) as process:
        wait_for(lambda: process.poll() is not None or httpx.get(f"{url}/readyz").is_success)
        assert process.poll() is None, log.read_text()
        yield Leaderboard(url)
