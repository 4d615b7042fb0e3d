"""Joining photos, reference tree and split into a dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rovebench.data.dataset import SPLITS, Dataset, PhotoSet, Split
from rovebench.data.problems import Problems
from rovebench.data.reading.clade_splits import hold_out
from rovebench.data.reading.fingerprint import fingerprint, with_specimens
from rovebench.data.reading.folds import deal_folds
from rovebench.errors import InputError, listing
from rovebench.names import match_names, name_key, near_matches, spelling_key
from rovebench.phylo.reference import MIN_SCORED_LEAVES, ReferenceMatch, match_reference
from rovebench.phylo.tree import Tree
from rovebench.protocols import STANDARD_1

_MOST_COMPARISONS = 200_000  # of names, in the search for misspellings


@dataclass(frozen=True)
class MatchedTree:
    path: Path
    whole: Tree
    match: ReferenceMatch


def match_tree(tree: Tree, path: Path, photos: PhotoSet, problems: Problems) -> MatchedTree | None:
    """Report the species, and the leaves of the reference from `path`, that find no partner."""
    if not photos.photos:
        return None
    # Every protocol splits at the rank that the reference resolves.
    match = match_reference(tree, photos.species, protocol=STANDARD_1, genera=photos.genera)
    own = match_names(photos.species, tree.taxa, as_written=tree.as_written)
    known = {spelling_key(name) for pair in (*match.leaf_of.items(), *own.items()) for name in pair}
    spare = [taxon for taxon in tree.taxa if spelling_key(taxon) not in known]
    missing = _with_suggestions(match.left_out, spare, photos.genera)
    if match.tree is None:
        problems.errors.append(
            f"No species is a leaf of {path}. The species are {listing(missing, 5)}; the leaves "
            f"are {listing(tree.taxa, 5)}. Give them the same names, or move the tree away."
        )
        return None
    problems.warnings += [
        f"{name} is not in {path.name}, so tree scores leave it out." for name in missing
    ]
    if spare:
        problems.warnings.append(f"Leaves of {path} that have no photos: {listing(spare)}.")
    return MatchedTree(path, tree, match)


def _with_suggestions(
    species: Sequence[str], leaves: Sequence[str], genera: Mapping[str, str]
) -> list[str]:
    # Against a very large tree, look only among the leaves that start with the same letters.
    letters = 0 if len(species) * len(leaves) <= _MOST_COMPARISONS else 4
    starting: dict[str, list[str]] = {}
    for leaf in leaves:
        starting.setdefault(name_key(leaf)[:letters], []).append(leaf)
    described, comparisons = [], 0
    for name in species:
        candidates = starting.get(name_key(name)[:letters], [])
        comparisons += len(candidates)
        near = []
        if comparisons <= _MOST_COMPARISONS:
            near = near_matches(name, candidates) or near_matches(genera[name], candidates)
        described.append(f"{name} (did you mean {' or '.join(near)}?)" if near else name)
    return described


def assemble(
    photos: PhotoSet,
    given: Mapping[str, Split],
    tree: MatchedTree | None,
    seed: int,
    problems: Problems,
    *,
    needs_validation: bool = True,
) -> Dataset:
    """Complete the given split, or make one. Raise `InputError` if that cannot be done."""
    species = photos.species
    split_of: dict[str, Split] = {name: given.get(name, "train") for name in species}
    if "train" not in split_of.values():
        raise InputError(
            f"{photos.root} has no training species. Add a train split, or give no splits."
        )
    present = set(split_of.values())
    needed: tuple[Split, ...] = ("test", "val") if needs_validation else ("test",)
    absent = tuple(split for split in needed if split not in present)
    if absent:
        pool = {
            name: photos.genera[name]
            for name in species
            if split_of[name] == "train" and (tree is None or name in tree.match.leaf_of)
        }
        for split, names in _held_out(pool, absent, tree, seed, photos.root).items():
            split_of.update(dict.fromkeys(names, split))
    splits = {split: tuple(name for name in species if split_of[name] == split) for split in SPLITS}
    if len(splits["train"]) == 1:
        problems.warnings.append(
            f"The train split has one species, {splits['train'][0]}, so there is nothing to learn "
            "to tell apart. Move more species to it, or give no splits."
        )

    for split in ("val", "test"):
        if tree and split in present:
            match = match_reference(
                tree.whole, splits[split], protocol=STANDARD_1, genera=photos.genera
            )
            if match.problem:
                problems.warnings.append(f"The {split} split gets no tree score: {match.problem}.")
    match = tree.match if tree else ReferenceMatch({}, None, ())
    return Dataset(
        **vars(photos),
        splits=splits,
        reference=tree.whole if tree else None,
        missing_from_tree=match.left_out,
        fingerprint=fingerprint(photos.photos, splits, match.tree, match.leaf_of),
    )


def assemble_folds(
    photos: PhotoSet, tree: MatchedTree | None, folds: int, seed: int, problems: Problems
) -> tuple[Dataset, ...]:
    """Return the dataset as each fold splits it. Raise `InputError` if that cannot be done."""
    reference, leaf_of = (tree.match.tree, tree.match.leaf_of) if tree else (None, None)
    dealt = deal_folds(photos.genera, folds, reference=reference, leaf_of=leaf_of, seed=seed)
    if dealt is None:
        need = (
            f"leaves of {tree.path.name} with a resolved branch among them" if tree else "species"
        )
        raise InputError(
            f"The {len(photos.species)} species of {photos.root} cannot be dealt into {folds} "
            f"folds. Each fold needs {MIN_SCORED_LEAVES} {need}, and the others as many for "
            "validation and 2 for training. Add species, or give another number of --folds."
        )
    return tuple(
        replace(
            dataset,
            fingerprint=with_specimens(dataset.fingerprint, photos.photos),
            fold=fold,
            folds=folds,
        )
        for fold, dataset in enumerate(
            assemble(photos, given, tree, 0, problems) for given in dealt
        )
    )


def _held_out(
    pool: Mapping[str, str],
    splits: tuple[Split, ...],
    tree: MatchedTree | None,
    seed: int,
    root: Path,
) -> dict[Split, set[str]]:
    reference, leaf_of = (tree.match.tree, tree.match.leaf_of) if tree else (None, None)
    held_out = hold_out(pool, reference=reference, leaf_of=leaf_of, splits=splits, seed=seed)
    if held_out is not None:
        return held_out
    available, need, remedy = f"{len(pool)} species", "species", "Add species"
    if tree:
        available += f" found in {tree.path.name}"
        need = "leaves of the tree with a resolved branch among them"
        remedy += ", or give a tree that covers and resolves more of them"
    raise InputError(
        f"{root} cannot be used for training: {' and '.join(splits)} cannot be taken from "
        f"{available}. A held-out split needs {MIN_SCORED_LEAVES} {need}, and training 2 more "
        f"species. {remedy}. `rovebench tree` and `rovebench embed` need no split."
    )
