"""The taxa above each species, and the tree and the split that they can give."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from rovebench.data.dataset import Split
from rovebench.data.problems import Problems
from rovebench.data.reading.folders import Entry
from rovebench.data.reading.layout import Layout
from rovebench.data.reading.properties import names_as_written
from rovebench.data.reading.taxonomy_table import read_taxa, read_taxonomy
from rovebench.errors import InputError, listing
from rovebench.names import genus_of, key_among, near_matches, spelling_key
from rovebench.phylo.tree import Tree
from rovebench.tables.columns import RANKS

Lineages = Mapping[str, Mapping[str, str]]
"""For each species, its taxon at each rank that is known, from the genus up."""


def genera_of(layout: Layout, entries: list[Entry], problems: Problems) -> dict[str, str]:
    """Return each species' genus: as a table states it, or else its name's first word."""
    stated = {(entry.species, entry.genus) for entry in entries if entry.genus}
    if layout.taxonomy:
        with problems.collecting():
            stated.update(read_taxonomy(layout.taxonomy, problems))
    species_names = {entry.species for entry in entries}
    key_of = key_among(species_names, as_written=names_as_written(layout.root))
    choices: dict[str, dict[str, str]] = defaultdict(dict)
    for species, genus in sorted(stated):
        choices[key_of(species)].setdefault(key_of(genus), genus)

    genera, unlisted = {}, []
    spelling: dict[str, str] = {}
    for species in dict.fromkeys(entry.species for entry in entries):
        found = sorted(choices[key_of(species)].values())
        if len(found) > 1:
            problems.errors.append(
                f"{layout.taxonomy or layout.manifest}: {species} is put in the genera "
                f"{listing(found)}. Keep one."
            )
        elif not found:
            unlisted.append(species)
        genus = found[0] if found else genus_of(species)
        genera[species] = spelling.setdefault(key_of(genus), genus)
    if stated and unlisted:
        problems.warnings.append(
            f"{layout.taxonomy or layout.manifest} gives no genus for {listing(unlisted)}. "
            "The first word of the name is used."
        )
    return genera


def read_lineages(path: Path, genera: Mapping[str, str]) -> Lineages:
    """Place each species by its own row or its genus's. Other rows fill a row's gaps."""
    key_of = key_among(genera, as_written=names_as_written(path.parent))
    above: dict[tuple[str, str], dict[str, dict[str, str]]] = {}
    for row in read_taxa(path):
        taxa = [(rank, key_of(name), name) for rank, name in row.items()]
        for at, (rank, key, _) in enumerate(taxa):
            higher = above.setdefault((rank, key), defaultdict(dict))
            for higher_rank, higher_key, name in taxa[at + 1 :]:
                higher[higher_rank].setdefault(higher_key, name)

    lineages: dict[str, dict[str, str]] = {}
    spelling: dict[str, str] = {}
    conflicts: dict[str, None] = {}
    for species, genus in genera.items():
        known = {"species": species}
        if ("genus", key_of(genus)) in above:
            known["genus"] = genus
        for rank in RANKS[2:]:
            found: dict[str, str] = {}
            for lower_rank, lower in known.items():
                found |= above.get((lower_rank, key_of(lower)), {}).get(rank, {})
                if len(found) > 1:
                    conflicts[f"{lower} is put in {' and '.join(sorted(found.values()))}"] = None
                    break
            if len(found) == 1:
                known[rank] = spelling.setdefault(*found.popitem())
        del known["species"]
        lineages[species] = known
    if conflicts:
        raise InputError(f"{path}: {listing(conflicts)}. Keep one taxon of each rank above it.")
    return lineages


def taxonomy_tree(lineages: Lineages) -> Tree:
    """Nest the taxa. The leaves are genera if all are named, since nothing below is resolved."""
    placed = {name: taxa for name, taxa in lineages.items() if taxa.keys() - {"genus"}}
    if not placed:
        raise InputError(
            "No species is placed above its genus, so there is no tree. Check the names, and add "
            "a column such as tribe, subfamily, family or order."
        )
    by_genus = all("genus" in taxa for taxa in placed.values())
    paths = {
        taxa["genus"] if by_genus else name: [*reversed(list(taxa.items())), ("species", name)]
        for name, taxa in placed.items()
    }
    leaves = sorted(paths, key=spelling_key)
    parents = [-1] * len(leaves)

    def join(members: list[int], depth: int) -> int:
        if len(members) == 1:
            return members[0]
        groups = defaultdict(list)
        for leaf in members:
            groups[paths[leaves[leaf]][depth]].append(leaf)
        children = [join(group, depth + 1) for group in groups.values()]
        if len(children) == 1:
            return children[0]
        for child in children:
            parents[child] = len(parents)
        parents.append(-1)
        return len(parents) - 1

    join(list(range(len(leaves))), 0)
    return Tree(tuple(leaves), np.array(parents, dtype=np.int64))


def gaps_in(lineages: Lineages) -> list[str]:
    """Name each taxon that lacks a rank which its neighbours in the tree have."""
    below: dict[tuple[object, ...], set[tuple[int, str]]] = defaultdict(set)
    for taxa in lineages.values():
        path = [(RANKS.index(rank), name) for rank, name in reversed(list(taxa.items()))]
        for depth, taxon in enumerate(path if taxa.keys() - {"genus"} else ()):
            below[tuple(path[:depth])].add(taxon)
    highest = {above: max(taxa)[0] for above, taxa in below.items()}
    return sorted(
        f"{name} has no {RANKS[highest[above]]}"
        for above, taxa in below.items()
        for rank, name in taxa
        if rank < highest[above]
    )


def split_by_taxon(
    taxa: Mapping[Split, Sequence[str]],
    genera: Mapping[str, str],
    lineages: Lineages,
    problems: Problems,
) -> dict[str, Split]:
    """Give each species the split of its lowest taxon that has one."""
    key_of = key_among(genera)
    split_of: dict[str, Split] = {}
    for split, names in taxa.items():
        for name in names:
            if (first := split_of.setdefault(key_of(name), split)) != split:
                raise InputError(f"{name} is in both {first} and {split}. Keep it in one.")
    taxa_of = {
        species: [species, genus, *lineages.get(species, {}).values()]
        for species, genus in genera.items()
    }
    known = {key_of(name): name for names in taxa_of.values() for name in names}
    if unknown := [name for names in taxa.values() for name in names if key_of(name) not in known]:
        near = near_matches(unknown[0], known.values())
        raise InputError(
            f"No species with photos belongs to {listing(unknown)}. "
            + (f"Did you mean {near[0]}?" if near else "Taxa above the genus need a taxonomy.csv.")
        )

    found = {
        species: next((split_of[key] for key in map(key_of, names) if key in split_of), None)
        for species, names in taxa_of.items()
    }
    if "train" in taxa and (unplaced := [name for name, split in found.items() if not split]):
        raise InputError(
            f"No split has {listing(unplaced)}. Add their taxa, or leave out `train:` to train on "
            "all that is not held out."
        )
    if empty := [split for split in taxa if split not in found.values()]:
        raise InputError(f"No species is left for {listing(empty)}. Give it taxa of its own.")
    named = {
        rank for of in lineages.values() for rank, name in of.items() if key_of(name) in split_of
    }
    unsure = []
    for species, genus in genera.items():
        lineage = {**lineages.get(species, {}), "species": species, "genus": genus}
        for rank in RANKS:
            if key_of(lineage.get(rank, "")) in split_of:
                break
            if rank in named and rank not in lineage:
                unsure.append(f"{species} (no {rank}; now in {found[species] or 'train'})")
                break
    if unsure:
        problems.warnings.append(
            f"The taxonomy lacks a rank that the split goes by, so these may be in the wrong "
            f"split: {listing(unsure)}. Fill it in, or name their genera under `split:`."
        )
    return {species: split or "train" for species, split in found.items()}
