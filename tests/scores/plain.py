"""Slow, literal twins of the tree scores, and random trees to try them on."""

import itertools

from scipy.optimize import linear_sum_assignment

from rovebench.phylo.io.tree_files import parse_newick


def random_tree(taxa, generator, *, widest=2):
    parts = list(taxa)
    while len(parts) > 1:
        generator.shuffle(parts)
        width = generator.randint(2, widest)
        parts = [*parts[width:], f"({','.join(parts[:width])})"]
    return parse_newick(parts[0])


def clades(tree):
    rows = tree.membership()[len(tree.taxa) : -1]
    return [frozenset(itertools.compress(tree.taxa, row)) for row in rows]


def splits(tree):
    leaves = frozenset(tree.taxa)
    pairs = {frozenset([clade, leaves - clade]) for clade in clades(tree)}
    return [tuple(pair) for pair in pairs if min(map(len, pair)) > 1]


def align(reference, tree):
    def jaccard(a, b):
        return len(a & b) / len(a | b)

    def cost(a, rest_a, b, rest_b):
        straight = min(jaccard(a, b), jaccard(rest_a, rest_b))
        return 1 - max(straight, min(jaccard(a, rest_b), jaccard(rest_a, b)))

    known, own = splits(reference), splits(tree)
    if not known:
        return 0
    costs = [[cost(*split, *other) for other in own] + [1] * len(known) for split in known]
    return sum(
        costs[row][column] for row, column in zip(*linear_sum_assignment(costs), strict=True)
    )


def quartets(tree):
    return {
        frozenset([frozenset(one), frozenset(other)])
        for side, rest in splits(tree)
        for one in itertools.combinations(side, 2)
        for other in itertools.combinations(rest, 2)
    }
