"""A method as a rerun's command: `python -m rovebench.workflows.rerun.sealed_fit ACTION FOLDER`.

It runs in a process of its own, because a user's code could read all of that process's memory.
"""

import csv
import hashlib
import os
import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from rovebench.data.dataset import Dataset, Flip, Photo
from rovebench.embeddings import write_embeddings
from rovebench.errors import RovebenchError
from rovebench.methods.naming import NamedMethod
from rovebench.methods.networks.backbones import Backbone
from rovebench.methods.settings import Execution, Recipe
from rovebench.phylo.io.tree_files import read_tree
from rovebench.protocols import protocol_named
from rovebench.workflows.rerun.sealing import HELD_OUT, MANIFEST, TREE

_BYTES = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


def command_for(action: Literal["examine", "fit"], message: BaseModel, folder: Path) -> str:
    """Write the message into the folder, and return the command that acts on it."""
    (folder / f"{action}.json").write_text(message.model_dump_json(), "utf-8")
    return shlex.join([sys.executable, "-m", __name__, action, str(folder)])


class Examination(BaseModel):
    """The question and the answer, in one file."""

    model_config = _BYTES

    method: NamedMethod
    refusal: str | None = None


class SealedFit(BaseModel):
    model_config = _BYTES

    method: NamedMethod
    backbone: Backbone | None
    recipe: Recipe
    execution: Execution
    protocol: str
    flip: Flip
    held_out_species: int  # paper-2022 keeps a class vector for each


def _sealed_dataset(root: Path, plan: SealedFit) -> Dataset:
    """Return the training split, and as validation every held-out photo under a made-up label."""

    def photo(name: str, species: str) -> Photo:
        return Photo(name, species, hashlib.sha256((root / name).read_bytes()).hexdigest())

    with (root / MANIFEST).open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    genera = {row["species"]: row["genus"] for row in rows}
    unknown = tuple(f"held-out {number}" for number in range(plan.held_out_species))
    photos = [photo(row["path"], row["species"]) for row in rows] + [
        photo(f"{HELD_OUT}/{path.name}", unknown[number % len(unknown)])
        for number, path in enumerate(sorted((root / HELD_OUT).iterdir()))
    ]
    return Dataset(
        name="sealed",
        root=root,
        photos=tuple(photos),
        genera=genera | dict.fromkeys(unknown, "held-out"),
        flip=plan.flip,
        simulated=False,
        splits={"train": tuple(genera), "val": unknown, "test": ()},
        reference=read_tree(root / TREE) if (root / TREE).exists() else None,
        missing_from_tree=(),
        fingerprint="",
    )


def examine(file: Path) -> None:
    asked = Examination.model_validate_json(file.read_bytes())
    try:
        # The code stays the caller's own copy, so that what runs is what was hashed.
        answer = Examination(method=replace(asked.method.examined(), source=None))
    except RovebenchError as error:
        answer = Examination(method=asked.method, refusal=str(error))
    file.write_text(answer.model_dump_json(), "utf-8")


def fit(file: Path, data: Path, out: Path, seed: int) -> None:
    """Write every epoch's embeddings of the held-out photos. The caller chooses among them."""
    from rovebench.methods.fitting import Fit, Task, labelled
    from rovebench.methods.process import claim_process

    claim_process()
    plan = SealedFit.model_validate_json(file.read_bytes())
    dataset, protocol = _sealed_dataset(data, plan), protocol_named(plan.protocol)
    task = Task(dataset, plan.method, plan.backbone, plan.recipe, protocol, seed)
    fitting, held_out = Fit(task, plan.execution), dataset.photos_of("val")
    for epoch in (epoch for epoch in fitting.epochs() if epoch.number):
        embeddings = labelled(fitting.embed(epoch, held_out), held_out, None)
        write_embeddings(embeddings, out / f"epoch{epoch.number}.npz")
        if loss := epoch.figures.get("train_loss"):
            print(f"Epoch {epoch.number}: loss {loss:.4g}", flush=True)


if __name__ == "__main__":
    message = Path(sys.argv[2], f"{sys.argv[1]}.json")
    try:
        if sys.argv[1] == "examine":
            examine(message)
        else:
            given = [os.environ[f"ROVEBENCH_{name}"] for name in ("DATA", "OUT", "SEED")]
            fit(message, Path(given[0]), Path(given[1]), int(given[2]))
    except RovebenchError as error:
        sys.exit(f"Error: {error}")
