"""The folder that `rovebench tree` fills: trees, traits and report, and nothing overwritten."""

import json
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rovebench.data.dataset import PhotoSet
from rovebench.data.opening import read_photos_in_context
from rovebench.errors import InputError, listing
from rovebench.phylo.io.matrix_files import write_matrix
from rovebench.phylo.io.sample_files import POSTERIOR_FILES, SAMPLE_FILES, earlier_summary
from rovebench.phylo.reference import match_reference
from rovebench.phylo.tree import Tree
from rovebench.protocols import STANDARD_1
from rovebench.report.tree.page import REPORT_FILES, write_tree_report
from rovebench.traits.estimate import TreeEstimate
from rovebench.workflows.tree.estimate_files import (
    PLACEMENTS_FILE,
    SUPPORT_FILE,
    estimate_summary,
    write_estimate_files,
)
from rovebench.workflows.tree.estimation import check_kind

logger = logging.getLogger(__name__)

MATRIX_FILES = ("traits.nex", "traits.tnt")
RESULT_FILES = (*SAMPLE_FILES, *MATRIX_FILES, SUPPORT_FILE, PLACEMENTS_FILE, *REPORT_FILES)
_SUMMARY = "summary.json"


def write_tree_estimate(
    estimate: TreeEstimate,
    folder: Path | str,
    *,
    photos: Path | str | None = None,
    reference: Tree | None = None,
) -> None:
    """Write the files and the report of `rovebench tree`.

    `photos` is the folder that was embedded: it gives the report its pictures, and the reference
    if none is given.
    """
    check_kind("reference", reference, Tree | None, "read_tree(path)")
    check_folder(Path(folder))
    found, own, splits, genera = None, None, None, None
    if photos is not None:
        # Whether to go on without damaged photos was settled when they were embedded.
        found, own, splits = read_photos_in_context(photos, skip_unreadable=True)
        genera, embedded = found.genera, estimate.embeddings and estimate.embeddings.ids
        if not embedded or not set(embedded) <= {photo.id for photo in found.photos}:
            raise InputError(
                f"The estimate was not made from embeddings whose ids are photos in {photos}. "
                "Give the folder that was embedded, or leave out `photos`."
            )
    own = None if estimate.placements else own
    compared = chosen_reference(reference, own, estimate.tree.taxa, genera)
    write_results(estimate, Path(folder), photos=found, reference=compared, splits=splits)


def write_results(
    estimate: TreeEstimate,
    out: Path,
    *,
    photos: PhotoSet | None,
    reference: Tree | None,
    splits: Mapping[str, str] | None,
    source: Path | None = None,
) -> dict[str, Any]:
    """Write to a folder that has passed `check_folder`, and return the summary."""
    out.mkdir(parents=True, exist_ok=True)
    kept = _matrix_read_from(out, source)
    with TemporaryDirectory(dir=out, prefix=".partial-") as scratch:
        staged = Path(scratch)
        write_estimate_files(estimate, staged)
        for name in set(MATRIX_FILES) - kept:
            write_matrix(estimate.traits, staged / name)
        try:
            write_tree_report(estimate, staged, photos=photos, reference=reference, splits=splits)
        finally:  # the trees may have taken long, and do not depend on their report
            names = [name for name in RESULT_FILES if name == _SUMMARY or (staged / name).exists()]
            summary = estimate_summary(estimate) | {"files": names}
            text = json.dumps(summary, ensure_ascii=False, allow_nan=False)
            (staged / _SUMMARY).write_text(f"{text}\n", encoding="utf-8")
            # In this order, wherever it stops, the summary lists every file of ours in the folder.
            for name in _written_earlier(out) - kept - {_SUMMARY}:
                (out / name).unlink(missing_ok=True)
            for name in sorted(names, key=lambda name: name != _SUMMARY):
                (staged / name).replace(out / name)
    return summary


def check_folder(out: Path, *, source: Path | None = None, trees: Sequence[Path] = ()) -> None:
    """Fail before the slow work if the results cannot be written without harm."""
    nearest = next(path for path in (out, *out.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file. Give a folder for the results.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"You may not write in {nearest}. Give the results another folder.")
    kept = _matrix_read_from(out, source)
    present = [name for name in RESULT_FILES if name not in kept and os.path.lexists(out / name)]
    for path in filter(None, (source, *trees)):
        if any(_same(out / name, path) for name in present):
            raise InputError(f"{path} would be replaced by the results. Give them another folder.")
    ours = _written_earlier(out)
    if taken := [name for name in present if name not in ours]:
        raise InputError(
            f"{out} already holds {', '.join(taken)}, which would be replaced and did not come "
            "from the last tree run there. Give the results another folder."
        )


def _matrix_read_from(out: Path, source: Path | None) -> set[str]:
    """An input that lies where the matrix would go is left as it is, and counts as the user's."""
    return {name for name in MATRIX_FILES if source and _same(out / name, source)}


def _written_earlier(out: Path) -> set[str]:
    summary = earlier_summary(out)
    if summary is None:
        return set()
    if isinstance(listed := summary.get("files"), list):
        return {name for name in RESULT_FILES if name in listed}
    # `write_tree_sample` writes no list, and without a sampler only some of its files.
    return set(SAMPLE_FILES) - set(() if summary.get("map_probability") else POSTERIOR_FILES)


def _same(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and one.samefile(other)


def chosen_reference(
    given: Tree | None, own: Tree | None, species: Sequence[str], genera: Mapping[str, str] | None
) -> Tree | None:
    """Return the given reference, which must be of use, or else the folder's own if that is."""
    tree = given or own
    if tree is None:
        return None
    match = match_reference(tree, species, protocol=STANDARD_1, genera=genera)
    if match.problem and given:
        raise InputError(
            f"The reference cannot be compared with: {match.problem}. The species are "
            f"{listing(species, 5)}; its leaves are {listing(tree.taxa, 5)}. Give another, or none."
        )
    if match.problem:
        logger.warning("The report does without the folder's reference: %s.", match.problem)
        return None
    if match.left_out:
        logger.warning("Not in the reference, so not compared: %s.", listing(match.left_out))
    return tree
