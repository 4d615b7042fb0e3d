"""Finding a finished sweep's methods and their test embeddings."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from rovebench.errors import InputError, listing
from rovebench.names import name_key
from rovebench.storage import Storage
from rovebench.tracking.records import Stored
from rovebench.tracking.sweep_folder import SweepState
from rovebench_leaderboard.views import MlflowRun


class _Trial(BaseModel):
    trial: str
    loss: str
    seed: int
    stage: str
    settings: dict[str, Any]
    split: str | None = None


class _Dataset(BaseModel):
    fingerprint: str


class _Results(Stored):
    """The part of results.json that a submission needs, which holds none of its scores."""

    protocol: str
    dataset: _Dataset
    runs: list[_Trial]
    failures: tuple[dict[str, Any], ...] = ()
    mlflow: MlflowRun | None = None


@dataclass(frozen=True)
class SweptMethod:
    loss: str
    settings: dict[str, str]
    files: dict[str, Storage]


class Sweep:
    def __init__(self, location: str) -> None:
        self.folder = Storage(location.removesuffix("results.json") or ".")
        results = _Results.load(self.folder / "results.json")
        if results is None:
            raise InputError(
                f"{location} has no results.json. Give the --out folder of a sweep that has "
                "finished, or .npz files."
            )
        self._results = results
        self.protocol, self.fingerprint = results.protocol, results.dataset.fingerprint
        self.mlflow = results.mlflow

    def methods(self, loss: str | None = None) -> list[SweptMethod]:
        """Return the named loss, or all of them, each with every one of its seeds."""
        tested = [run for run in self._results.runs if run.split == "test"]
        failed = [run for run in self._results.failures if run.get("stage") == "final"]
        losses = list(dict.fromkeys([*(r.loss for r in tested), *(r["loss"] for r in failed)]))
        # As `run` was given it: my_loss.py:MyLoss is MyLoss in the results.
        wanted = [n for n in losses if not loss or name_key(n) == name_key(loss.split(":")[-1])]
        if not wanted:
            raise InputError(
                f"{self.folder} has no test results{f' for the loss {loss}' if loss else ''}. "
                f"Its losses are: {listing(losses) or 'none'}."
            )
        if lacking := [f"{r['loss']} seed {r['seed']}" for r in failed if r["loss"] in wanted]:
            raise InputError(
                f"In {self.folder}, {listing(lacking)} failed, and an entry takes all its seeds. "
                "Run the sweep again to finish them, or choose another --loss."
            )
        return [self._method([run for run in tested if run.loss == name]) for name in wanted]

    def _method(self, runs: list[_Trial]) -> SweptMethod:
        state = SweepState.load(self.folder / "sweep.json")
        trials = (Storage(state.stored_in) if state and state.stored_in else self.folder) / "trials"
        runs = sorted(runs, key=lambda run: run.seed)
        files = {f"seed {run.seed}": trials / run.trial / "test.npz" for run in runs}
        if missing := [file for file in files.values() if not file.exists()]:
            raise InputError(f"The sweep lacks {listing(missing, 3)}. Give its whole folder.")
        settings = {name: str(value) for name, value in runs[0].settings.items()}
        return SweptMethod(runs[0].loss, settings, files)


def pretraining_of(weights: str) -> str | None:
    """Say what a backbone's origin tells of its pretraining: a folder tells nothing."""
    source = weights.partition("@")[0]
    return {"random": "none", "folder": None, "": None}.get(source, f"as {source}")
