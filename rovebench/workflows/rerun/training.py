"""rovebench's own training as a rerun's method: `python -m ...training PLAN_FOLDER`.

It runs in a process of its own, because the loss's code could read all of that process's memory.
"""

import csv
import hashlib
import os
import shlex
import sys
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from rovebench.data.dataset import Dataset, Flip, Photo
from rovebench.embeddings import Embeddings, write_embeddings
from rovebench.errors import RovebenchError
from rovebench.methods.networks.backbones import Architecture, Backbone
from rovebench.methods.settings import Execution, Recipe
from rovebench.phylo.io.tree_files import read_tree
from rovebench.protocols import protocol_named
from rovebench.workflows.rerun.sealing import HELD_OUT, MANIFEST, TREE


class SealedFit(BaseModel):
    loss: str  # as --loss takes it
    recipe: Recipe
    execution: Execution
    architecture: Architecture
    protocol: str
    flip: Flip
    held_out_species: int  # paper-2022 keeps a class vector for each

    def command(self, folder: Path, weights: bytes | None) -> str:
        """Write the plan into the folder, and return the command that carries it out."""
        (folder / "plan.json").write_text(self.model_dump_json(), "utf-8")
        if weights:
            (folder / "backbone.safetensors").write_bytes(weights)
        return shlex.join([sys.executable, "-m", __name__, str(folder)])

    @classmethod
    def read(cls, folder: Path) -> tuple[Self, Backbone]:
        plan = cls.model_validate_json((folder / "plan.json").read_bytes())
        file = folder / "backbone.safetensors"
        return plan, Backbone(plan.architecture, file.read_bytes() if file.exists() else None, "")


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


def train(folder: Path, data: Path, out: Path, seed: int) -> None:
    """Write every epoch's embeddings of the held-out photos. The caller chooses among them."""
    from rovebench.methods.losses import find_loss
    from rovebench.methods.training.with_loss import Task, Training

    plan, backbone = SealedFit.read(folder)
    latest: list[Embeddings] = []

    def keep(embeddings: Embeddings) -> dict[str, float]:
        if embeddings.ids and embeddings.ids[0].startswith(HELD_OUT):
            latest[:] = [embeddings]
        return {"map_at_r": 0.0, "recall_at_1": 0.0}  # there is nothing here to score against

    dataset, protocol = _sealed_dataset(data, plan), protocol_named(plan.protocol)
    task = Task(dataset, backbone, plan.recipe, protocol, seed, ("val",), find_loss(plan.loss))
    for point in Training(task, plan.execution, keep).epochs():
        if epoch := int(point["epoch"]):
            write_embeddings(latest[0], out / f"epoch{epoch}.npz")
            print(
                f"Epoch {epoch} of {plan.recipe.epochs}: loss {point['train_loss']:.4g}", flush=True
            )


if __name__ == "__main__":
    given = [os.environ[f"ROVEBENCH_{name}"] for name in ("DATA", "OUT", "SEED")]
    try:
        train(Path(sys.argv[1]), Path(given[0]), Path(given[1]), int(given[2]))
    except RovebenchError as error:
        sys.exit(f"Error: {error}")
