"""Where a sweep keeps its state, and the guard against mixing two sweeps."""

import tempfile
import uuid
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from rovebench.data.dataset import Split
from rovebench.embeddings import MAX_UNPACKED_BYTES, Embeddings, load_embeddings
from rovebench.errors import InputError
from rovebench.files import naming, replacing
from rovebench.methods.settings import Argument
from rovebench.storage import Storage
from rovebench.tracking.records import Stored, Trial, TrialRecord

Hyperparameters = dict[str, Argument]

_OURS = ("results.json", "report.html", "trials", "checkpoints")  # a sweep may replace these


class SweepState(Stored):
    id: str
    identity: dict[str, Any]
    candidates: dict[str, list[Hyperparameters]]  # of each method, in the order proposed
    winners: dict[str, Hyperparameters]
    stored_in: str | None = None  # set in a folder that has only the results of the sweep


class SweepFolder:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self._state_file = storage / "sweep.json"

    def stored_state(self, identity: dict[str, Any]) -> SweepState | None:
        """Return the sweep that is here, if any, and refuse one with other settings."""
        state = SweepState.load(self._state_file)
        if state is None:
            if taken := [name for name in _OURS if (self.storage / name).exists()]:
                raise InputError(
                    f"{self.storage} already holds {', '.join(taken)}, but no sweep.json that says "
                    "which sweep that is from. Use a new folder."
                )
            return None
        changes = "".join(
            f"\n  {name}: was {state.identity.get(name)}, is now {identity.get(name)}"
            for name in state.identity | identity
            if state.identity.get(name) != identity.get(name)
        )
        if changes:
            raise InputError(
                f"{self.storage} holds a sweep with other settings:{changes}\n"
                "Go back to those settings to finish it, or use another folder."
            )
        return state

    def save_state(self, state: SweepState) -> None:
        state.save(self._state_file)

    def files_of(self, trial: Trial) -> Storage:
        return self.storage / "trials" / trial.id

    def save_files(self, trial: Trial, folder: Path) -> None:
        """Move a trial's files here. On a disk, all trials' copies of a backbone are one file."""
        place = self.files_of(trial)
        for backbone in () if place.remote else [*folder.glob("backbone-*.safetensors")]:
            if stored := next(Path(place.root).parent.glob(f"*/{backbone.name}"), None):
                with suppress(OSError):  # a disk without hard links gets a copy
                    with replacing(Path(place.root, backbone.name)) as link:
                        link.hardlink_to(stored)
                    backbone.unlink()
        place.upload(folder)

    def record_of(self, trial: Trial) -> TrialRecord | None:
        return TrialRecord.load(self.files_of(trial) / "trial.json")

    def embeddings_of(self, trial: Trial, split: Split) -> Embeddings:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, f"{split}.npz")
            file.write_bytes((self.files_of(trial) / file.name).read())
            with naming(file.name):
                read = load_embeddings(file, max_unpacked_bytes=MAX_UNPACKED_BYTES)
        return replace(read, undetermined=())  # the dataset chose these species

    def save_record(self, record: TrialRecord) -> None:
        record.save(self.files_of(record.trial) / "trial.json")

    @property
    def checkpoints(self) -> Storage:
        """Has a sub-folder for each unfinished trial."""
        return self.storage / "checkpoints"


def open_sweep(folder: SweepFolder, out: SweepFolder, identity: dict[str, Any]) -> SweepState:
    """Continue the sweep that the folder holds, or begin one. `out` may be the same folder."""
    state, in_out = folder.stored_state(identity), out.stored_state(identity)
    if in_out and (state is None or state.id != in_out.id or state.stored_in):
        home = in_out.stored_in or out.storage
        raise InputError(
            f"{out.storage} belongs to a sweep whose trials are in {home}. "
            "Give that as --storage, or use another --out."
        )
    state = state or SweepState(id=uuid.uuid4().hex, identity=identity, candidates={}, winners={})
    folder.save_state(state)
    if str(out.storage) != str(folder.storage):
        out.save_state(state.model_copy(update={"stored_in": str(folder.storage)}))
    return state
