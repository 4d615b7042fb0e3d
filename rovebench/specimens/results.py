"""The folder that `rovebench tree` fills: trees, traits and report, and nothing overwritten."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from rovebench.data.dataset import PhotoSet
from rovebench.data.reading import read_photos_in_context
from rovebench.errors import InputError, listing
from rovebench.phylo.matrix_files import write_matrix
from rovebench.phylo.sample_files import SAMPLE_FILES, earlier_summary
from rovebench.phylo.tree import Tree
from rovebench.protocols import STANDARD_1
from rovebench.report.tree_report import REPORT_FILES, write_tree_report
from rovebench.scores.reference import match_reference
from rovebench.specimens.estimate import TreeEstimate
from rovebench.specimens.estimate_files import PLACEMENTS_FILE, SUPPORT_FILE, write_estimate_files

logger = logging.getLogger(__name__)

MATRIX_FILES = ("traits.nex", "traits.tnt")
_NOT_ALWAYS_WRITTEN = (SUPPORT_FILE, PLACEMENTS_FILE, *REPORT_FILES)
RESULT_FILES = (*SAMPLE_FILES, *MATRIX_FILES, *_NOT_ALWAYS_WRITTEN)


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
    keep: Path | None = None,
) -> None:
    """Write to a folder that has passed `check_folder`. `keep` is the input, if it is a file."""
    for name in _NOT_ALWAYS_WRITTEN:
        (out / name).unlink(missing_ok=True)
    write_estimate_files(estimate, out)
    for path in (out / name for name in MATRIX_FILES):
        if not (keep and _same(path, keep)):
            write_matrix(estimate.traits, path)
    write_tree_report(estimate, out, photos=photos, reference=reference, splits=splits)


def check_folder(out: Path, *, inputs: Sequence[Path] = ()) -> None:
    """Fail before the slow work if the results cannot be written without harm."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give a folder for the results.")
    for path in inputs:
        if any(_same(out / name, path) for name in RESULT_FILES):
            raise InputError(f"{path} would be replaced by the results. Give them another folder.")
    ours = _written_earlier(out)
    if taken := [name for name in RESULT_FILES if name not in ours and (out / name).exists()]:
        raise InputError(
            f"{out} already holds {', '.join(taken)}, which would be replaced and did not come "
            "from an earlier tree run. Give the results another folder."
        )


def _written_earlier(out: Path) -> set[str]:
    summary = earlier_summary(out)
    if summary is None:
        return set()
    names = {*SAMPLE_FILES, *MATRIX_FILES}
    if "support" in summary:  # that of a bare sample has none, and no report
        names.update(REPORT_FILES)
    optional = {SUPPORT_FILE: "support", PLACEMENTS_FILE: "placements"}
    return names | {name for name, field in optional.items() if summary.get(field)}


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
