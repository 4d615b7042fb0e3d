"""The whole of `rovebench tree`: read the input, embed it, infer or place, and write the folder."""

import logging
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from rovebench.data.archives import is_archive
from rovebench.data.catalogue import is_published
from rovebench.data.dataset import PhotoSet
from rovebench.data.opening import read_photos_in_context
from rovebench.data.problems import Problems
from rovebench.data.published.installation import dataset_path
from rovebench.data.reading.folders import is_photo
from rovebench.data.reading.layout import find_layout
from rovebench.data.reading.manifest import is_manifest
from rovebench.data.reading.taxonomy import Lineages, read_lineages
from rovebench.data.rows import Where, before_embedding, photos_where
from rovebench.embeddings import Embeddings, read_embeddings
from rovebench.errors import InputError
from rovebench.files import naming
from rovebench.phylo.engines.inference import check_engine, infer_tree
from rovebench.phylo.io.tree_files import read_tree
from rovebench.phylo.posterior.sample import TreeSample
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.phylo.traits import TraitMatrix
from rovebench.protocols import Protocol
from rovebench.traits.estimate import TreeEstimate
from rovebench.traits.measured import read_measurements
from rovebench.workflows.embed import ModelFlags, embed_photo_set
from rovebench.workflows.tree.constraint import TAXONOMY
from rovebench.workflows.tree.estimation import (
    RESAMPLES,
    ResamplingStopped,
    check_count,
    infer_or_place,
)
from rovebench.workflows.tree.folder import TreeFolder, chosen_reference, claimed, write_results
from rovebench.workflows.tree.selection import selected
from rovebench.workflows.tree.taxa import match_taxa

logger = logging.getLogger(__name__)

UNFINISHED = ".unfinished-tree"  # the folder from which a stopped run continues


@dataclass(frozen=True)
class TreeRequest:
    source: Path
    out: Path
    settings: InferenceSettings
    model: ModelFlags = field(default_factory=ModelFlags)
    outgroup: Sequence[str] = ()
    known_tree: Path | None = None
    reference: Path | None = None
    resamples: int = RESAMPLES
    protocol: Protocol | None = None
    skip_unreadable: bool = False
    missing: Sequence[str] = ()  # further marks for a missing value in a matrix
    where: Where = field(default_factory=dict)
    by: str | None = None
    effective_traits: float | None = None
    constraint: Path | str | None = None  # a tree's file, or "taxonomy"


def run_tree(
    request: TreeRequest,
    *,
    infer: Callable[..., TreeSample] = infer_tree,
    on_progress: Callable[[str, int, int], None] = lambda step, done, total: None,
) -> tuple[TreeEstimate, dict[str, Any]]:
    """Return the estimate and its summary. Names and paths are checked before any slow work."""
    given = (request.known_tree, request.reference, request.constraint)
    trees = [path for path in given if isinstance(path, Path)]
    with claimed(request.out, source=request.source, trees=trees) as out:
        result = _run(request, out, infer, on_progress)
        shutil.rmtree(out.path / UNFINISHED, ignore_errors=True)
        return result


def _run(
    request: TreeRequest,
    out: TreeFolder,
    infer: Callable[..., TreeSample],
    on_progress: Callable[[str, int, int], None],
) -> tuple[TreeEstimate, dict[str, Any]]:
    source, settings = request.source, request.settings
    known = read_tree(request.known_tree) if request.known_tree else None
    given = read_tree(request.reference) if request.reference else None
    kept = request.constraint
    constraint = read_tree(kept) if isinstance(kept, Path) else kept
    check_engine(settings, constrained=constraint is not None)
    check_count(request.effective_traits, settings.engine, request.protocol)
    if known and (settings.engine != "native" or settings.moves):
        raise InputError("--known-tree infers no tree. Leave out --engine and --moves.")

    photos, own_reference, splits = None, None, None
    if _means_photos(source):
        photos, own_reference, splits = read_photos_in_context(
            source, skip_unreadable=request.skip_unreadable
        )
    data = before_embedding(photos) if photos else _read_numbers(request)
    genera = photos.genera if photos else None
    lineages = _lineages(source, photos) if photos and constraint == TAXONOMY else None
    with naming(source):
        data, selection = selected(
            data,
            where=request.where,
            by=request.by,
            joins_views=request.protocol is None,
            unreadable=photos.unreadable if photos else None,
        )
        taxa = match_taxa(
            selection.tips,
            outgroup=request.outgroup,
            known_tree=known,
            genera=genera,
            constraint=constraint,
            lineages=lineages,
            tree_name=str(request.known_tree or kept),
        )
    with naming(str(request.reference)):
        reference = chosen_reference(
            given, None if known else own_reference, selection.tips, genera
        )

    if photos:
        photos, count = photos_where(photos, request.where), len(selection.tips.of_rows)
        data = embed_photo_set(
            *(photos, request.model),
            tree=known,  # never the reference, which the report compares with
            seed=settings.seed,
            on_progress=lambda done: on_progress("Embedding", done, count),
        )
    write = partial(write_results, out=out, photos=photos, reference=reference, splits=splits)
    try:
        with naming(source):
            estimate = infer_or_place(
                *(taxa, data, selection, settings),
                resamples=request.resamples,
                protocol=request.protocol,
                effective_traits=request.effective_traits,
                infer=partial(infer, checkpoint=out.path / UNFINISHED / "chains.npz"),
                resampling_checkpoint=out.path / UNFINISHED / "resamples.npz",
                on_resample=lambda done: on_progress(
                    "Resampling specimens", done, request.resamples
                ),
            )
    except ResamplingStopped as stop:
        logger.warning(
            "Stopped. The tree goes to %s without specimen support. The same command continues.",
            out.path,
        )
        write(stop.estimate)
        raise
    return estimate, write(estimate)


def _lineages(source: Path, photos: PhotoSet) -> Lineages:
    table = find_layout(dataset_path(source), Problems(), wants_tree=False).taxonomy
    return read_lineages(table, photos.genera) if table else {}


def _means_photos(source: Path) -> bool:
    """Say whether this is for the reader of datasets, which also explains an archive or a photo."""
    if source.is_dir() or is_published(source):
        return True
    if not source.exists():
        raise InputError(f"{source} does not exist. Check the path.")
    return is_archive(source) or is_photo(source.name) or is_manifest(source)


def _read_numbers(request: TreeRequest) -> Embeddings | TraitMatrix:
    if request.model != ModelFlags() or request.skip_unreadable:
        raise InputError(
            f"{request.source} is not a folder of photos, so --method, --set, --backbone, "
            "--checkpoint, --image-size and --skip-unreadable do not apply. Leave them out."
        )
    if request.source.suffix.lower() in (".npz", ".npy"):  # the reader says what an .npy lacks
        return read_embeddings(request.source)
    return read_measurements(request.source, request.missing)
