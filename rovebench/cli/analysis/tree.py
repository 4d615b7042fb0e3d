"""`rovebench tree`: infer a tree from photos, embeddings or a trait matrix."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rovebench.cli.analysis.embed import (
    BackboneFlag,
    CheckpointFlag,
    ImageSizeFlag,
    SkipFlag,
    embed_folder,
)
from rovebench.cli.output import JsonFlag, print_json
from rovebench.errors import InputError
from rovebench.protocols import protocol_named

if TYPE_CHECKING:
    from rovebench.embeddings import Embeddings
    from rovebench.phylo.posterior.settings import InferenceSettings
    from rovebench.phylo.traits import TraitMatrix


def tree(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="INPUT",
            help="A folder or manifest of photos, embeddings (.npz), or a matrix (NEXUS, PHYLIP, "
            "CSV or TSV).",
        ),
    ],
    out: Annotated[Path, typer.Option(help="Folder for the trees, their summary and the report.")],
    outgroup: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME[,NAME]", help="Species or genera on which to root the tree."),
    ] = None,
    known_tree: Annotated[
        Path | None, typer.Option(help="Keep this tree, and place the species it lacks on it.")
    ] = None,
    reference: Annotated[
        Path | None,
        typer.Option(help="A tree to compare with in the report. By default, the folder's own."),
    ] = None,
    resamples: Annotated[
        int, typer.Option(min=0, max=10_000, help="Of the specimens, for support. 0 for none.")
    ] = 100,
    engine: Annotated[str, typer.Option(help="native, revbayes, upgma or nj.")] = "native",
    seed: Annotated[int, typer.Option(help="The same seed gives the same trees.")] = 0,
    moves: Annotated[
        int | None,
        typer.Option(help="Length of the run, over all chains. By default, until they agree."),
    ] = None,
    birth_rate: Annotated[float, typer.Option(help="Of the Yule prior on trees.")] = 1.0,
    chains: Annotated[int, typer.Option(help="Independent chains to compare.")] = 4,
    threads: Annotated[
        int | None, typer.Option(help="Chains run at once. By default, one a core.")
    ] = None,
    time_limit: Annotated[float, typer.Option(help="Seconds that RevBayes may take.")] = 3600.0,
    protocol: Annotated[
        str | None,
        typer.Option(help="Make traits of embeddings as this protocol does for scoring."),
    ] = None,
    backbone: BackboneFlag = None,
    checkpoint: CheckpointFlag = None,
    image_size: ImageSizeFlag = None,
    skip_unreadable: SkipFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Infer a tree with support for each clade, or place new species on a known tree.

    Example: rovebench tree photos --out runs/tree
    """
    from rovebench.cli.analysis.tree_outcome import print_outcome
    from rovebench.cli.analysis.tree_progress import infer_with_progress, resampling_progress
    from rovebench.data.opening import read_photos_in_context
    from rovebench.embeddings import read_embeddings
    from rovebench.files import naming
    from rovebench.phylo.io.matrix_files import read_matrix
    from rovebench.phylo.io.tree_files import read_tree
    from rovebench.workflows.tree.estimation import infer_or_place, species_of
    from rovebench.workflows.tree.folder import check_folder, chosen_reference, write_results
    from rovebench.workflows.tree.taxa import match_taxa

    settings = _settings(
        engine=engine.strip().lower(),
        seed=seed,
        moves=moves,
        birth_rate=birth_rate,
        chains=chains,
        threads=threads,
        time_limit=time_limit,
    )
    rules = None if protocol is None else protocol_named(protocol)
    check_folder(out, source=source, trees=[path for path in (known_tree, reference) if path])
    known = read_tree(known_tree) if known_tree else None
    given = read_tree(reference) if reference else None
    if known and (settings.engine != "native" or moves):
        raise InputError("--known-tree infers no tree. Leave out --engine and --moves.")

    photos, own_reference, splits = None, None, None
    data: Embeddings | TraitMatrix
    if _means_photos(source):
        photos, own_reference, splits = read_photos_in_context(
            source, skip_unreadable=skip_unreadable
        )
    elif backbone or checkpoint or image_size or skip_unreadable:
        raise InputError(
            f"{source} is not a folder of photos, so --backbone, --checkpoint, --image-size and "
            "--skip-unreadable do not apply. Leave them out."
        )
    elif source.suffix.lower() in (".npz", ".npy"):  # the reader says what an .npy file lacks
        data = read_embeddings(source)
    else:
        data = read_matrix(source)

    species, genera = (photos.species, photos.genera) if photos else (species_of(data), None)
    with naming(source):
        plan = match_taxa(
            species,
            outgroup=outgroup or (),
            known_tree=known,
            genera=genera,
            known_name=str(known_tree),
        )
    with naming(str(reference)):
        compared = chosen_reference(given, None if known else own_reference, species, genera)
    if photos:
        data = embed_folder(photos, backbone, checkpoint, image_size)
    with naming(source), resampling_progress(resamples) as on_resample:
        estimate = infer_or_place(
            *(plan, data, settings),
            resamples=resamples,
            protocol=rules,
            infer=infer_with_progress,
            on_resample=on_resample,
        )
    summary = write_results(
        estimate, out, photos=photos, reference=compared, splits=splits, source=source
    )
    if as_json:
        print_json(summary)
    else:
        print_outcome(estimate, out)


def _means_photos(source: Path) -> bool:
    """Say whether this is for the reader of datasets, which also explains an archive or a photo."""
    from rovebench.data.archives import is_archive
    from rovebench.data.catalogue import is_published
    from rovebench.data.reading.folders import is_photo
    from rovebench.data.reading.manifest import is_manifest

    if source.is_dir() or is_published(source):
        return True
    if not source.exists():
        raise InputError(f"{source} does not exist. Check the path.")
    return is_archive(source) or is_photo(source.name) or is_manifest(source)


def _settings(**flags: object) -> "InferenceSettings":
    from pydantic import ValidationError

    from rovebench.phylo.posterior.settings import InferenceSettings

    try:
        return InferenceSettings.model_validate(flags)
    except ValidationError as error:
        problems = (
            f"--{str(problem['loc'][0]).replace('_', '-')} {problem['input']}: {problem['msg']}."
            for problem in error.errors()
        )
        raise InputError(" ".join(problems)) from None
