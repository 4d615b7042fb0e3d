"""From a user's tree or taxonomy to a constraint on the tips. See docs/trees.md."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping

from rovebench.data.reading.taxonomy import Lineages
from rovebench.errors import InputError, listing
from rovebench.names import genus_lookup, spelling_key
from rovebench.phylo.posterior.summaries import clade_names, nested_parents
from rovebench.phylo.tree import Tree
from rovebench.tables.columns import RANKS
from rovebench.traits.tips import Tips

logger = logging.getLogger(__name__)

TAXONOMY = "taxonomy"


def taxonomy_constraint(tips: Tips, genera: Mapping[str, str] | None, lineages: Lineages) -> Tree:
    """Nest the genera and higher taxa. Within a taxon, a rank counts only if none lacks it."""
    genus = genus_lookup(genera)
    taxa_of = {
        tip: {**lineages.get(name, {}), "genus": genus(name)} for tip, name in tips.species.items()
    }
    groups, clades = [list(taxa_of)], []
    lacking: dict[str, str] = {}
    for rank in reversed(RANKS[1:]):
        parts = defaultdict(list)
        for number, group in enumerate(groups):
            without = [tip for tip in group if rank not in taxa_of[tip]]
            if len(without) < len(group):
                lacking = dict.fromkeys(without, rank) | lacking
            for tip in group:
                parts[number, "" if without else spelling_key(taxa_of[tip][rank])].append(tip)
        groups = list(parts.values())
        clades += groups
    if lacking:
        logger.warning(
            "A rank is not kept where some species lack it, as they may belong to any of its "
            "taxa. Fill in the taxonomy for %s.",
            listing(f"{tip} (no {rank})" for tip, rank in lacking.items()),
        )
    return _tree_of(taxa_of, clades)


def with_outgroup(constraint: Tree, outgroup: Iterable[str], source: str) -> Tree:
    """Root between the outgroup, which is added where it lacks, and the constraint's other tips."""
    held, outside = set(constraint.taxa), set(outgroup)
    ingroup = held - outside
    clades = [outside, ingroup]
    for clade in map(set, clade_names(constraint)[:-1]):
        # Only a tree that holds tips of both kinds can be rooted anew.
        sides = [clade, held - clade] if ingroup and held & outside else [clade]
        if not (kept := [side for side in sides if side <= ingroup or side <= outside]):
            raise InputError(
                f"{source} groups {listing(sorted(clade & outside), 3)} of the outgroup with "
                f"{listing(sorted(clade & ingroup), 3)}, apart from the rest of the outgroup, so "
                "no root can part the outgroup from the others. Name another, or a single species."
            )
        clades += kept
    return _tree_of(held | outside, clades)


def _tree_of(taxa: Iterable[str], clades: Iterable[Iterable[str]]) -> Tree:
    leaves = tuple(sorted(taxa))
    distinct = {tuple(sorted(clade)) for clade in clades} | {leaves}
    groups = sorted((clade for clade in distinct if len(clade) > 1), key=lambda c: (len(c), c))
    return Tree(leaves, nested_parents(leaves, groups))
