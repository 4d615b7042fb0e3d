import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

import rovebench.tracking.mlflow_runs  # noqa: F401  (turns off MLflow's telemetry)

PROGRAM = [sys.executable, "-m", "rovebench"]


@dataclass
class Sweep:
    out: Path
    code: int
    stdout: str
    stderr: str

    @property
    def results(self):
        return json.loads((self.out / "results.json").read_text())

    def record(self, trial):
        return json.loads((self.out / "trials" / trial / "trial.json").read_text())


@pytest.fixture(scope="session")
def command(tiny_photos, tiny_backbone):
    """Make the command of a sweep whose training takes seconds."""

    def make(out, **changes):
        settings = {"data": tiny_photos, "backbone": tiny_backbone, "out": out, "seeds": 1}
        settings |= {"loss": "margin,multisimilarity", "epochs": 12, "learning_rate": 1e-3}
        settings |= {"image_size": 32, "batch_size": 16, "embedding_size": 16} | changes
        flags = {f"--{name.replace('_', '-')}": value for name, value in settings.items()}
        words = [flag if value is True else f"{flag}={value}" for flag, value in flags.items()]
        return [*PROGRAM, "run", *words]

    return make


@pytest.fixture(scope="session")
def sweep(command):
    """Run such a sweep as a user would, in its own process."""

    def run(out, *, before=(), variables=None, **changes):
        done = subprocess.run(
            [*before, *command(out, **changes)],
            env=os.environ | (variables or {}),
            capture_output=True,
            text=True,
            timeout=900,
        )
        return Sweep(out, done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture(scope="session")
def undisturbed(sweep, tmp_path_factory):
    """A sweep on this machine, with every default, in a folder with an awkward name."""
    done = sweep(tmp_path_factory.mktemp("sweep") / "moths #1 (%41?) é")
    assert done.code == 0, done.stderr
    return done
