"""Slow, literal twins of the tree scores, and random trees to try them on."""

import itertools
import math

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


def best_total(score, rows, columns):
    scores = [[score(*row, *column) for column in columns] for row in rows]
    pairs = zip(*linear_sum_assignment(scores, maximize=True), strict=True) if rows else ()
    return sum(scores[row][column] for row, column in pairs)


def similarity(a, rest_a, b, rest_b):
    def jaccard(a, b):
        return len(a & b) / len(a | b)

    straight = min(jaccard(a, b), jaccard(rest_a, rest_b))
    return max(straight, min(jaccard(a, rest_b), jaccard(rest_a, b)))


def align(reference, tree):
    return len(splits(reference)) - best_total(similarity, splits(reference), splits(tree))


def align_paper(reference, tree):
    leaves = frozenset(tree.taxa)
    sides = [[(clade, leaves - clade) for clade in clades(each)] for each in (reference, tree)]
    return min(map(len, sides)) - best_total(similarity, *sides)


def clustering_info_distance(reference, tree):
    def entropy(*parts):
        shares = [len(part) / len(tree.taxa) for part in parts if part]
        return -sum(share * math.log2(share) for share in shares)

    def information(a, rest_a, b, rest_b):
        joint = entropy(a & b, a & rest_b, rest_a & b, rest_a & rest_b)
        return entropy(a, rest_a) + entropy(b, rest_b) - joint

    known, own = splits(reference), splits(tree)
    return sum(entropy(*split) for split in known + own) - 2 * best_total(information, known, own)


def quartets(tree):
    return {
        frozenset([frozenset(one), frozenset(other)])
        for side, rest in splits(tree)
        for one in itertools.combinations(side, 2)
        for other in itertools.combinations(rest, 2)
    }
