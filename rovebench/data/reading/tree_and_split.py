"""The reference tree and the split that a dataset's own files give."""

from collections import defaultdict
from dataclasses import replace

from rovebench.data.dataset import PhotoSet, Split
from rovebench.data.problems import Problems
from rovebench.data.reading.assembly import MatchedTree, match_tree
from rovebench.data.reading.folders import Entry
from rovebench.data.reading.layout import Layout
from rovebench.data.reading.properties import Properties
from rovebench.data.reading.taxonomy import (
    Lineages,
    gaps_in,
    split_by_taxon,
    taxonomy_tree,
)
from rovebench.errors import InputError, listing
from rovebench.files import naming
from rovebench.phylo.io.tree_files import read_tree


def own_reference(
    layout: Layout, properties: Properties, photos: PhotoSet, lineages: Lineages, problems: Problems
) -> MatchedTree | None:
    with problems.collecting():
        if properties.tree_from_taxonomy:
            if not layout.taxonomy:
                raise InputError(
                    f"{layout.properties} asks for a tree from the taxonomy, but there is no "
                    "taxonomy.csv beside it. Add one, or remove the setting."
                )
            if layout.tree:
                problems.warnings.append(
                    f"{layout.tree} is not used, as dataset.yaml asks for the taxonomy's tree."
                )
            if not photos.photos:  # their absence is the fault, and is reported
                return None
            with naming(layout.taxonomy):
                tree = taxonomy_tree(lineages)
            if gaps := gaps_in(lineages):
                problems.warnings.append(
                    f"{layout.taxonomy}: {listing(gaps)}. The tree puts each outside all taxa of "
                    "that rank, and is scored so. Fill in the rank if that is wrong."
                )
            return match_tree(tree, layout.taxonomy, photos, problems)
        if layout.tree:
            tree = replace(read_tree(layout.tree), as_written=properties.names_as_written)
            return match_tree(tree, layout.tree, photos, problems)
    return None


def own_splits(
    layout: Layout,
    properties: Properties,
    entries: list[Entry],
    photos: PhotoSet,
    lineages: Lineages,
    problems: Problems,
) -> dict[str, Split]:
    if properties.split and layout.properties:
        if any(entry.split for entry in entries):
            problems.warnings.append(
                f"The split in {layout.properties} is used, not that of the folders or manifest."
            )
        with naming(layout.properties):
            return split_by_taxon(properties.split, photos.genera, lineages, problems)
    found: dict[str, set[Split]] = defaultdict(set)
    for entry in entries:
        if entry.split:
            found[entry.species].add(entry.split)
    if shared := [f"{name} ({', '.join(sorted(at))})" for name, at in found.items() if len(at) > 1]:
        problems.errors.append(
            f"{layout.root} has species in more than one split: {listing(shared)}. Scores are for "
            "unseen species: keep each in one split, or give no splits and let rovebench choose."
        )
    return {species: min(splits) for species, splits in found.items()}
