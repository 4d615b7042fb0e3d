"""Finding a finished sweep's methods and their test embeddings."""

from dataclasses import dataclass

from rovebench.errors import InputError, listing
from rovebench.names import name_key
from rovebench.storage import Storage
from rovebench.tracking.results import Results, ScoreRow, TrialRow
from rovebench.tracking.sweep_folder import SweepState
from rovebench_leaderboard.views import MlflowRun


@dataclass(frozen=True)
class SweptMethod:
    name: str
    deterministic: bool
    settings: dict[str, str]
    files: dict[str, Storage]
    models: list[str | None]
    fingerprints: dict[str, str]  # of the fold that each file is of


class Sweep:
    def __init__(self, location: str) -> None:
        self.folder = Storage(location.removesuffix("results.json") or ".")
        results = Results.load(self.folder / "results.json")
        if results is None:
            raise InputError(
                f"{location} has no results.json. Give the --out folder of a sweep that has "
                "finished, or .npz files."
            )
        self._results = results
        self.protocol = results.protocol
        self._fingerprints = {(each.name, each.fold): each.fingerprint for each in results.datasets}
        # A study may hold more than a benchmark does, so each of its files is checked on its own.
        self.fingerprint = None if results.is_study else results.dataset.fingerprint
        self.mlflow = MlflowRun(**vars(results.mlflow)) if results.mlflow else None
        self._failed = [run for run in results.failures if run.stage == "final"]
        self._tested = [run for run in results.runs if run.split == "test"]
        self.names = list(dict.fromkeys(run.name for run in [*self._tested, *self._failed]))

    def find(self, typed: str) -> list[str]:
        """Return the method that `run` was given as that: my_loss.py:MyLoss is MyLoss here."""
        spellings = (name_key(typed), name_key(typed.split(":")[-1]))
        return [name for name in self.names if name_key(name) in spellings]

    def methods(self, chosen: str | None = None) -> list[SweptMethod]:
        """Return the named method, or all of them, each with every one of its seeds."""
        if not (wanted := self.find(chosen) if chosen else self.names):
            raise InputError(
                f"{self.folder} has no test results{f' for {chosen}' if chosen else ''}. "
                f"Its methods are: {listing(self.names) or 'none'}."
            )
        if lacking := [f"{r.name} {self._label(r)}" for r in self._failed if r.name in wanted]:
            raise InputError(
                f"In {self.folder}, {listing(lacking)} failed, and an entry takes all its seeds. "
                "Run the sweep again to finish them, or choose another --method."
            )
        return [self._method([run for run in self._tested if run.name == n]) for n in wanted]

    def _label(self, run: TrialRow) -> str:
        fold = "" if run.fold is None else f" fold {run.fold}"
        return f"seed {run.seed}" + ("" if self.fingerprint else f" of {run.dataset}{fold}")

    def _method(self, runs: list[ScoreRow]) -> SweptMethod:
        state = SweepState.load(self.folder / "sweep.json")
        trials = (Storage(state.stored_in) if state and state.stored_in else self.folder) / "trials"
        runs = sorted(runs, key=lambda run: run.seed or 0)
        files = {self._label(run): trials / f"{run.trial}/test.npz" for run in runs}
        if missing := [file for file in files.values() if not file.exists()]:
            raise InputError(f"The sweep lacks {listing(missing, 3)}. Give its whole folder.")
        # A search may choose another value in each fold.
        settings = {
            name: ", ".join(dict.fromkeys(str(run.settings.get(name)) for run in runs))[:1000]
            for name in runs[0].settings
        }
        models = [run.model for run in runs]
        folds = {self._label(run): self._fingerprints[run.dataset or "", run.fold] for run in runs}
        return SweptMethod(runs[0].name, runs[0].deterministic, settings, files, models, folds)


def pretraining_of(weights: str) -> str | None:
    """Say what a backbone's origin tells of its pretraining: a folder tells nothing."""
    source = weights.partition("@")[0]
    return {"random": "none", "folder": None, "": None}.get(source, f"as {source}")
