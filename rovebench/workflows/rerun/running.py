"""Running a method on a sealed dataset, and choosing its epoch once it has ended."""

import logging
import os
import re
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rovebench.data.dataset import Dataset, Photo, Split
from rovebench.embeddings import Embeddings, read_embeddings, write_embeddings
from rovebench.errors import InputError, RovebenchError
from rovebench.files import naming
from rovebench.protocols import protocol_named
from rovebench.scores.retrieval import retrieval_scores
from rovebench.workflows.rerun.sealing import seal
from rovebench_leaderboard.forms import Definition, ListedPhoto
from rovebench_leaderboard.uploads import are_alike, geometry_of, read_for

logger = logging.getLogger("rovebench.rerun")

# No token, no bucket, and nothing that says where the dataset is.
_PASSED_ON = re.compile(
    r"PATH|HOME|USER|LANG|TERM|TMPDIR|LD_LIBRARY_PATH|PYTHONPATH|VIRTUAL_ENV|HF_HOME|HF_ENDPOINT"
    r"|HF_HUB_\w+|(LC|CONDA|CUDA|NVIDIA|OMP|MKL|SSL_CERT)_\w+"
)


@dataclass(frozen=True)
class Method:
    command: str  # for the shell. See docs/leaderboard.md for what it is given and must write
    select_by: str = "map_at_r"
    image_size: int | None = None  # of rovebench's own training, which needs no larger photos
    folder: Path | None = None  # to run in


def rerun_seeds(
    method: Method, dataset: Dataset, definition: Definition, *, seeds: int, out: Path
) -> list[Path]:
    """Return a file of test embeddings for each seed, or one if the seed changes nothing.

    Files that `out` already holds are kept, so that an interrupted rerun continues.
    """
    files = [out / f"seed{seed}.npz" for seed in range(seeds)]
    with tempfile.TemporaryDirectory(prefix="rovebench-rerun-") as scratch:
        key: dict[str, Photo] = {}
        for seed, file in enumerate(files):
            if not file.exists():
                key = key or seal(dataset, Path(scratch, "data"), image_size=method.image_size)
                with tempfile.TemporaryDirectory(dir=scratch) as epochs:
                    logger.info("Seed %d of 0 to %d.", seed, seeds - 1)
                    _run(method, Path(scratch), Path(epochs), seed)
                    write_embeddings(_chosen(Path(epochs), key, definition, method), file)
            if seed == 1 and are_alike(*(geometry_of(read_embeddings(path)) for path in files[:2])):
                logger.info("Two seeds gave the same embeddings: the method is deterministic.")
                return files[:1]
    return files


def _run(method: Method, scratch: Path, epochs: Path, seed: int) -> None:
    variables = {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)}
    variables |= {
        "ROVEBENCH_DATA": str(scratch / "data"),
        "ROVEBENCH_OUT": str(epochs),
        "ROVEBENCH_SEED": str(seed),
        "ROVEBENCH_CACHE": str(scratch / "cache"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }
    ended = subprocess.run(
        method.command,
        shell=True,
        env=variables,
        cwd=method.folder,
        stdin=subprocess.DEVNULL,
        stdout=2,  # standard output is kept for the result
    )
    if ended.returncode:
        raise RovebenchError(
            f"The method ended with code {ended.returncode} on seed {seed}; its own messages are "
            "above. The entry is as it was."
        )


def _chosen(
    epochs: Path, key: Mapping[str, Photo], definition: Definition, method: Method
) -> Embeddings:
    """Return the test embeddings of the epoch that the protocol chooses: of equals, the first."""
    files = sorted(epochs.glob("*.npz"), key=_natural_order)
    if not files:
        raise InputError("The method wrote no .npz file. It must write them into $ROVEBENCH_OUT.")
    on_test = protocol_named(definition.protocol).best_epoch == "each_split"
    split: Split = "test" if on_test else "val"
    score = "recall_at_1" if on_test else method.select_by
    photos = list(key.values())
    judged = sorted(
        (row for row, photo in enumerate(photos) if photo.species in definition.splits[split]),
        key=lambda row: photos[row].id,
    )
    asked = [ListedPhoto(id=name, species="?", digest=photo.digest) for name, photo in key.items()]

    def vectors_of(file: Path) -> np.ndarray:
        with naming(f"The method's {file.name}"):
            return read_for(asked, file, listed_by="held_out/ holds").vectors

    def quality(file: Path) -> float:
        labels = [photos[row].species for row in judged]
        return retrieval_scores(vectors_of(file)[judged], labels)[score]

    best = max(files, key=quality) if len(files) > 1 else files[0]
    logger.info("Chose %s of %d, by %s on %s.", best.name, len(files), score, split)
    # The operator's copy may name its files differently from the one that was registered.
    row_of = {photo.digest: row for row, photo in enumerate(photos)}
    listed = definition.photos
    return Embeddings(
        vectors_of(best)[[row_of[photo.digest] for photo in listed]],
        tuple(photo.species for photo in listed),
        tuple(photo.id for photo in listed),
    )


def _natural_order(path: Path) -> tuple[list[int], str]:
    return [int(digits) for digits in re.findall(r"[0-9]+", path.name)], path.name
