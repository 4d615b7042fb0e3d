"""Running a method on a sealed dataset, and choosing its epoch once it has ended."""

import logging
import os
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rovebench.data.dataset import Dataset, Photo
from rovebench.data.rows import embeddings_of
from rovebench.embeddings import Embeddings, read_embeddings, write_embeddings
from rovebench.errors import InputError, RovebenchError
from rovebench.files import naming
from rovebench.protocols import Protocol
from rovebench.scores.epochs import TREE_SCORE, EpochScorer, best_point, deciding_score
from rovebench.scores.submitted import ListedPhoto, are_alike, geometry_of, read_for
from rovebench.workflows.rerun.sealing import seal

logger = logging.getLogger(__name__)

# No token, no bucket, and nothing that says where the dataset is.
_PASSED_ON = re.compile(
    r"PATH|HOME|USER|LANG|TERM|TMPDIR|LD_LIBRARY_PATH|PYTHONPATH|VIRTUAL_ENV|HF_HOME|HF_ENDPOINT"
    r"|HF_HUB_\w+|(LC|CONDA|CUDA|NVIDIA|OMP|MKL|SSL_CERT)_\w+"
)


@dataclass(frozen=True)
class Command:
    line: str  # for the shell. See docs/leaderboard.md for what it is given and must write
    select_by: str = "map_at_r"
    image_size: int | None = None  # of rovebench's own training, which needs no larger photos
    folder: Path | None = None  # to run in


@dataclass(frozen=True)
class Benchmark:
    dataset: Dataset  # the operator's copy
    protocol: Protocol
    photos: Sequence[ListedPhoto]  # of the test split, as they were registered


def rerun_seeds(command: Command, benchmark: Benchmark, *, seeds: int, out: Path) -> list[Path]:
    """Return a file of test embeddings for each seed, or one if the seed changes nothing.

    Files that `out` already holds are kept, so that an interrupted rerun continues.
    """
    files = [out / f"seed{seed}.npz" for seed in range(seeds)]
    with tempfile.TemporaryDirectory(prefix="rovebench-rerun-") as scratch:
        key: dict[str, Photo] = {}
        for seed, file in enumerate(files):
            if not file.exists():
                data = Path(scratch, "data")
                key = key or seal(benchmark.dataset, data, image_size=command.image_size)
                with tempfile.TemporaryDirectory(dir=scratch) as epochs:
                    logger.info("Seed %d of 0 to %d.", seed, seeds - 1)
                    _run(command, Path(scratch), Path(epochs), seed)
                    write_embeddings(_chosen(Path(epochs), key, benchmark, command), file)
            if seed == 1 and are_alike(*(geometry_of(read_embeddings(path)) for path in files[:2])):
                logger.info("Two seeds gave the same embeddings: the method is deterministic.")
                return files[:1]
    return files


def run_apart(line: str, variables: Mapping[str, str], folder: Path | None = None) -> int:
    """Run code that is not ours with none of this shell's secrets, and return its exit code."""
    passed_on = {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)}
    return subprocess.run(
        line,
        shell=True,
        env={**passed_on, **variables, "HF_HUB_DISABLE_TELEMETRY": "1"},
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=2,  # standard output is kept for the result
    ).returncode


def _run(command: Command, scratch: Path, epochs: Path, seed: int) -> None:
    variables = {
        "ROVEBENCH_DATA": str(scratch / "data"),
        "ROVEBENCH_OUT": str(epochs),
        "ROVEBENCH_SEED": str(seed),
        "ROVEBENCH_CACHE": str(scratch / "cache"),
    }
    if code := run_apart(command.line, variables, command.folder):
        raise RovebenchError(
            f"The method ended with code {code} on seed {seed}; its own messages are "
            "above. The entry is as it was."
        )


def _chosen(
    epochs: Path, key: Mapping[str, Photo], benchmark: Benchmark, command: Command
) -> Embeddings:
    """Return the test embeddings of the epoch that the protocol chooses."""
    files = sorted(epochs.glob("*.npz"), key=_natural_order)
    if not files:
        raise InputError("The method wrote no .npz file. It must write them into $ROVEBENCH_OUT.")
    split, score = deciding_score(benchmark.protocol, command.select_by, "test")
    species = benchmark.dataset.splits[split]
    photos = list(key.values())
    judged = sorted(
        (row for row, photo in enumerate(photos) if photo.species in species),
        key=lambda row: photos[row].id,
    )
    scorer = EpochScorer(benchmark.dataset, benchmark.protocol, command.select_by)
    asked = [Photo(name, "?", photo.digest) for name, photo in key.items()]

    def vectors_of(file: Path) -> np.ndarray:
        with naming(f"The method's {file.name}"):
            return read_for(asked, file, listed_by="held_out/ holds").vectors

    def point(epoch: int, file: Path) -> dict[str, float]:
        found = scorer(embeddings_of([photos[row] for row in judged], vectors_of(file)[judged]))
        return {"epoch": epoch} | {f"{split}_{name}": value for name, value in found.items()}

    best = files[0]
    if len(files) > 1:
        curves = [point(epoch, file) for epoch, file in enumerate(files, 1)]
        best = files[int(best_point(curves, split, score)["epoch"]) - 1]
        score = score if f"{split}_{score}" in curves[0] else TREE_SCORE
    logger.info("Chose %s of %d, by %s on %s.", best.name, len(files), score, split)
    # The operator's copy may name its files differently from the one that was registered.
    row_of = {photo.digest: row for row, photo in enumerate(photos)}
    listed = benchmark.photos
    return Embeddings(
        vectors_of(best)[[row_of[photo.digest] for photo in listed]],
        tuple(photo.species for photo in listed),
        tuple(photo.id for photo in listed),
    )


def _natural_order(path: Path) -> tuple[list[int], str]:
    return [int(digits) for digits in re.findall(r"[0-9]+", path.name)], path.name
