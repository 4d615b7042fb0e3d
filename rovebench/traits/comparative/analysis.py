"""All that `rovebench signal` says of traits on a known tree."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rovebench.errors import listing
from rovebench.names import genus_of
from rovebench.phylo.engines.inference import check_matrix
from rovebench.phylo.traits import TraitMatrix
from rovebench.phylo.tree import Tree
from rovebench.traits.comparative.brownian import Brownian, Floats, shared_paths, squared_distances
from rovebench.traits.comparative.convergence import LEAST_SPECIES, LEVEL, alike_pairs, tested_pairs
from rovebench.traits.comparative.matching import TipsOnTree
from rovebench.traits.groups import group_means, group_rows, number_groups
from rovebench.traits.placing import without_gaps

LEAST_CLADE = 5
_LARGEST_SHARE = 1 / 3  # of the leaves, in a clade that has a rate


@dataclass(frozen=True)
class CladeRate:
    clade: str
    leaves: int
    rate: float
    rate_less_error: float | None
    relative_rate: float | None  # to the whole tree's, without errors if they are known
    species: tuple[str, ...]


@dataclass(frozen=True)
class ConvergentPair:
    species_a: str
    species_b: str
    p_value: float  # corrected for the number of pairs
    p_uncorrected: float
    distance_ratio: float  # of their distance in looks to that which their relationship predicts
    path_length: float | None


@dataclass(frozen=True, eq=False)
class Morphospace:
    tips: Floats  # on the two widest axes
    nodes: Floats
    shares: Floats  # of the variance, in each axis


@dataclass(frozen=True, eq=False)
class TreeSignal:
    on_tree: TipsOnTree
    traits: TraitMatrix  # of the tips on the tree
    seed: int
    k_mult: float
    p_value: float
    rates: tuple[CladeRate, ...]  # the whole tree's, then those of clades that do not overlap
    pairs: tuple[ConvergentPair, ...]  # the surest first
    pairs_tested: int
    morphospace: Morphospace
    notes: tuple[str, ...]

    @classmethod
    def of(
        cls, on_tree: TipsOnTree, given: TraitMatrix, *, kinds: Sequence[str], seed: int
    ) -> Self:
        """Pairs are looked for among the tips of each of `kinds`, such as a sex."""
        row_of = {taxon: row for row, taxon in enumerate(given.taxa)}
        rows, tree, leaves = [row_of[tip] for tip in on_tree.tips], on_tree.tree, on_tree.leaves
        errors = None if given.errors is None else given.errors[rows]
        check_matrix(traits := TraitMatrix(on_tree.tips, given.values[rows], errors))
        notes = []
        if np.isnan(traits.values).any():
            notes.append(
                "Values are missing, so species are compared by the traits that they share. The "
                "pairs' p-values are then too small for species that lack many."
            )
        values, shared = without_gaps(traits), shared_paths(tree)
        means, among = group_means(values, leaves), shared[: len(tree.taxa)]
        check_matrix(TraitMatrix(tree.taxa, means))
        model, paths = Brownian.of(among), squared_distances(among)[np.ix_(leaves, leaves)]
        pairs, tested = _pairs(replace(traits, values=values), paths, kinds, notes)
        if not on_tree.has_lengths:
            pairs = [replace(pair, path_length=None) for pair in pairs]
        places, shares = _widest_axes(values)
        return cls(
            *(on_tree, traits, seed, *model.k_mult(means, seed=seed)),
            rates=_rates(on_tree, means, errors, among) if on_tree.has_lengths else (),
            pairs=tuple(pairs),
            pairs_tested=tested,
            morphospace=Morphospace(
                places, model.ancestors(group_means(places, leaves), shared), shares
            ),
            notes=tuple(notes),
        )

    def verdict(self) -> str:
        found = f"K-mult is {self.k_mult:.3g} (p = {self.p_value:.3g})"
        if self.p_value > LEVEL:
            return f"{found}: relatives are no more alike than chance could make them."
        if self.k_mult < 1:
            return f"{found}: relatives are alike, though less so than under Brownian motion (1)."
        return f"{found}: relatives are at least as alike as under Brownian motion (1)."


def _pairs(
    traits: TraitMatrix, paths: Floats, kinds: Sequence[str], notes: list[str]
) -> tuple[list[ConvergentPair], int]:
    groups = []
    for rows in group_rows(number_groups(kinds)):
        among = paths[np.ix_(rows, rows)]
        varies = np.ptp(traits.values[rows], axis=0).any()
        if len(rows) >= LEAST_SPECIES and among.any() and varies:
            groups.append((rows, among))
        else:
            notes.append(
                f"It takes {LEAST_SPECIES} species that differ to test for convergence, so these "
                f"are not tested: {listing([traits.taxa[row] for row in rows], 10)}."
            )
    tested, pairs = sum(int(tested_pairs(among).sum()) for _, among in groups), []
    for rows, among in groups:
        errors = None if traits.errors is None else traits.errors[rows]
        for pair in alike_pairs(traits.values[rows], errors, among, below=LEVEL / tested):
            one, other = sorted(traits.taxa[rows[row]] for row in (pair.one, pair.other))
            facts = (pair.p_value * tested, pair.p_value, pair.ratio**0.5)
            pairs.append(ConvergentPair(one, other, *facts, float(among[pair.one, pair.other])))
    pairs.sort(key=lambda pair: (pair.p_value, pair.distance_ratio, pair.species_a))
    row = dict(zip(traits.taxa, traits.values, strict=True))
    if same := [f"{a} and {b}" for a, b, *_ in map(astuple, pairs) if (row[a] == row[b]).all()]:
        notes.append(
            "These pairs are identical, which a copied row explains better than "
            f"evolution does: {listing(same, 10)}."
        )
    return pairs, tested


def _rates(
    on_tree: TipsOnTree, means: Floats, errors: Floats | None, shared: Floats
) -> tuple[CladeRate, ...]:
    if errors is not None:
        errors = np.bincount(on_tree.leaves, errors) / np.bincount(on_tree.leaves) ** 2
    found: list[CladeRate] = []
    for inside in _large_clades(on_tree.tree):
        among = shared[np.ix_(inside, inside)]
        model = Brownian.of(among - among.min())
        rate = model.rate(means[inside])
        net = rate if errors is None else model.rate(means[inside], errors[inside])
        whole = net if not found else found[0].rate if errors is None else found[0].rate_less_error
        species = tuple(np.compress(inside[on_tree.leaves], on_tree.tips).tolist())
        name = _clade_name(species, found) if found else "Whole tree"
        relative, less_error = net / whole if whole else None, None if errors is None else net
        found.append(CladeRate(name, int(inside.sum()), rate, less_error, relative, species))
    return tuple(found)


def _large_clades(tree: Tree) -> NDArray[np.bool_]:
    """Mark all leaves, and then those of each large clade that is in no other, largest first."""
    under = tree.membership()
    sizes = under.sum(axis=1)
    most = min(max(_LARGEST_SHARE * sizes[-1], 2 * LEAST_CLADE), sizes[-1] - 1)
    nodes = np.flatnonzero((sizes >= LEAST_CLADE) & (sizes <= most) & (sizes[tree.parents] > most))
    return under[np.r_[tree.root, nodes[np.argsort(-sizes[nodes], kind="stable")]]]


def _clade_name(species: Sequence[str], earlier: Sequence[CladeRate]) -> str:
    """Number the clades, as several may be of one genus."""
    genera = [genus for genus, _ in Counter(map(genus_of, species)).most_common()]
    more = f" and {len(genera) - 2} more" if genera[2:] else ""
    return f"{len(earlier)}. {', '.join(genera[:2])}{more}"


def _widest_axes(values: Floats) -> tuple[Floats, Floats]:
    centred = np.pad(values - values.mean(axis=0), [(0, 0), (0, 1)])  # one trait lies on a line
    axes, spreads, _ = np.linalg.svd(centred, full_matrices=False)
    return (axes * spreads)[:, :2], np.square(spreads[:2]) / np.square(spreads).sum()
