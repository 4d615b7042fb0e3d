"""`rovebench compare`: score a tree, or a sample of trees, against a reference."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from rovebench.cli.analysis.evaluate import read_genera
from rovebench.cli.analysis.score_table import print_scores, with_near_matches
from rovebench.cli.output import JsonFlag, print_json
from rovebench.errors import InputError, listing
from rovebench.files import naming

logger = logging.getLogger(__name__)


def compare(
    reference: Annotated[Path, typer.Argument(help="The tree to score against: Newick or NEXUS.")],
    tree: Annotated[Path, typer.Argument(help="One tree, or a sample whose scores are averaged.")],
    burn_in: Annotated[
        float, typer.Option(help="Share of a sample to drop from its start, such as 0.25.")
    ] = 0.0,
    taxonomy: Annotated[
        Path | None,
        typer.Option(help="A table of species and genus, if names do not start with the genus."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Score a tree, or a sample of trees, against a reference tree.

    A species that the reference lacks joins its genus, if that is one of the reference's leaves.

    Example: rovebench compare phylogeny.nwk out/posterior.trees --json
    """
    from rovebench.phylo.io.tree_files import read_tree, read_trees
    from rovebench.scores.comparison import compare_trees

    if not 0 <= burn_in < 1:
        raise InputError(f"--burn-in is {burn_in:g}. Give a share from 0 to below 1, such as 0.25.")
    known, trees = read_tree(reference), read_trees(tree)
    genera = read_genera(taxonomy) if taxonomy else None
    with naming(f"{reference} and {tree}"):
        result = compare_trees(known, trees[int(burn_in * len(trees)) :], genera)

    if result.only_in_reference:
        names = listing(result.only_in_reference)
        logger.warning("Left out the leaves that only %s has: %s", reference, names)
    if result.only_in_tree:
        names = with_near_matches(result.only_in_tree, result.only_in_reference)
        logger.warning("Left out the leaves that only %s has: %s", tree, names)
    if result.placed_by_genus:
        logger.warning(
            "%s has only the genus of these leaves, so each such genus counts as a clade: %s",
            *(reference, listing(result.placed_by_genus, 4)),
        )
    if result.relative_align is None:
        logger.warning("%s resolves nothing among these leaves, so any tree fits it.", reference)
    (print_json if as_json else print_scores)(asdict(result))
