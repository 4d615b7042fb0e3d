"""`rovebench tree`: infer a tree from photos, embeddings or a trait matrix."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rovebench.cli.embed import BackboneFlag, CheckpointFlag, ImageSizeFlag, SkipFlag, embed_folder
from rovebench.cli.output import JsonFlag, print_json, stdout
from rovebench.errors import InputError
from rovebench.protocols import STANDARD_1, protocol_named

if TYPE_CHECKING:
    from rovebench.phylo.sample import TreeSample
    from rovebench.phylo.settings import InferenceSettings

MATRIX_FILES = ("traits.nex", "traits.tnt")


def tree(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="INPUT",
            help="A folder of photos, embeddings (.npz), or a matrix (NEXUS, PHYLIP, CSV or TSV).",
        ),
    ],
    out: Annotated[Path, typer.Option(help="Folder for the trees and their summary.")],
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
        str, typer.Option(help="How embeddings become traits. A matrix is used as it is.")
    ] = STANDARD_1.name,
    backbone: BackboneFlag = None,
    checkpoint: CheckpointFlag = None,
    image_size: ImageSizeFlag = None,
    skip_unreadable: SkipFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Infer a tree, with support for each clade.

    Example: rovebench tree photos --out runs/tree
    """
    from rovebench.cli.tree_progress import infer_with_progress
    from rovebench.data.published.catalogue import is_published
    from rovebench.embeddings import read_embeddings
    from rovebench.files import naming
    from rovebench.phylo.matrix_files import read_matrix, write_matrix
    from rovebench.phylo.sample_files import summary_of, write_tree_sample
    from rovebench.scores.leaf_traits import leaf_traits

    settings = _settings(
        engine=engine.strip().lower(),
        seed=seed,
        moves=moves,
        birth_rate=birth_rate,
        chains=chains,
        threads=threads,
        time_limit=time_limit,
    )
    rules = protocol_named(protocol)
    _check_folder(out)
    if source.is_dir() or is_published(source):
        embeddings = embed_folder(source, backbone, checkpoint, image_size, skip_unreadable)
        matrix = leaf_traits(embeddings, protocol=rules)
    elif backbone or checkpoint or image_size or skip_unreadable:
        raise InputError(
            f"{source} is not a folder of photos, so --backbone, --checkpoint, --image-size and "
            "--skip-unreadable do not apply. Leave them out."
        )
    elif source.suffix.lower() in (".npz", ".npy"):  # the reader says what an .npy file lacks
        matrix = leaf_traits(read_embeddings(source), protocol=rules)
    else:
        matrix = read_matrix(source)
    out.mkdir(parents=True, exist_ok=True)
    with naming(source):
        sample = infer_with_progress(matrix, settings)
    write_tree_sample(sample, out)
    for path in (out / name for name in MATRIX_FILES):
        if not (path.exists() and path.samefile(source)):
            write_matrix(matrix, path)
    if as_json:
        print_json(summary_of(sample))
    else:
        _print_outcome(sample, matrix.values.shape[1], out)


def _settings(**flags: object) -> "InferenceSettings":
    from pydantic import ValidationError

    from rovebench.phylo.settings import InferenceSettings

    try:
        return InferenceSettings.model_validate(flags)
    except ValidationError as error:
        problems = (
            f"--{str(problem['loc'][0]).replace('_', '-')} {problem['input']}: {problem['msg']}."
            for problem in error.errors()
        )
        raise InputError(" ".join(problems)) from None


def _check_folder(out: Path) -> None:
    """Fail before the sampling if the results cannot be written without harm."""
    from rovebench.phylo.sample_files import SAMPLE_FILES, holds_tree_sample

    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give --out a folder.")
    taken = [name for name in (*SAMPLE_FILES, *MATRIX_FILES) if (out / name).exists()]
    if taken and not holds_tree_sample(out):
        raise InputError(
            f"{out} already holds {', '.join(taken)}, which would be replaced, and is not the "
            "folder of an earlier tree run. Give --out another folder."
        )


def _print_outcome(sample: "TreeSample", traits: int, out: Path) -> None:
    lines = [
        f"{len(sample.taxa)} taxa, {traits} traits, {sample.seconds:.1f} s. {sample.verdict()}"
    ]
    if sample.diagnostics:
        strong = sum(clade.probability >= 0.95 for clade in sample.clades)
        lines.append(f"{strong} of {len(sample.taxa) - 2} clades have a support of 0.95 or more.")
        lines.append(f"For FigTree, with support and node ages: {out / 'mcc.tree'}")
    lines.append(f"Tree: {out / 'tree.nwk'}")
    stdout.print("\n".join(lines), soft_wrap=True)
