import itertools
from collections import Counter
from random import Random

import pytest

from rovebench.phylo.bipartitions import Reference
from rovebench.phylo.io.tree_files import format_newick, parse_newick
from rovebench.scores.chance import level, random_trees, shuffle_p_value
from rovebench.scores.tree_distances import align
from tests.scores import plain

REFERENCE = parse_newick("(((a,b),c),(d,(e,f)));")


def test_the_protocols_random_trees_never_change():
    trees = random_trees("abcdef")
    assert len(trees) == 1000
    assert set(plain.clades(trees[0])) == set(plain.clades(parse_newick("((b,c),(a,(e,(d,f))));")))
    assert set(plain.clades(trees[-1])) == set(plain.clades(parse_newick("(e,(d,((a,f),(b,c))));")))
    assert align(Reference.of(REFERENCE), trees).mean() == pytest.approx(1.4120833333, abs=1e-9)


def test_the_level_is_remembered_only_for_the_same_reference_and_count():
    calls = []

    def counted(reference, trees):
        calls.append(reference)
        return align(reference, trees)

    texts = ["(((a,b),c),(d,(e,f)));", "(((a,b),d),(c,(e,f)));", "((a,b),(c,d),(e,f));"]
    for text, count in itertools.product(texts * 2, (3, 4)):
        scores = [
            plain.align(parse_newick(text), tree) for tree in random_trees("abcdef", count=count)
        ]
        assert level(counted, parse_newick(text), count=count) == pytest.approx(sum(scores) / count)
    assert len(calls) == 6


def test_order_and_spelling_of_the_taxa_do_not_matter():
    ours, theirs = random_trees("abcdef", count=5), random_trees("FaDcEb", count=5)
    assert [format_newick(tree).lower() for tree in theirs] == list(map(format_newick, ours))


def test_topologies_have_their_yule_probabilities():
    counts = Counter(frozenset(plain.clades(tree)) for tree in random_trees("abcd", count=9000))
    assert len(counts) == 15
    for clades, count in counts.items():
        balanced = all(len(clade) == 2 for clade in clades)
        assert count / 9000 == pytest.approx(2 / 18 if balanced else 1 / 18, abs=0.01)


@pytest.mark.parametrize("text", ["(((a,b),c),(d,(e,f)));", "(((a,b),d),(c,(e,f)));"])
def test_p_value_is_near_that_of_all_permutations(text):
    tree = parse_newick(text)
    observed = plain.align(REFERENCE, tree)
    shuffled = [
        tree.renamed(dict(zip("abcdef", order, strict=True)))
        for order in itertools.permutations("abcdef")
    ]
    exact = sum(plain.align(REFERENCE, other) <= observed + 1e-9 for other in shuffled) / 720
    estimate = shuffle_p_value(Reference.of(REFERENCE), [tree], shuffles=1999, generator=Random(1))
    assert estimate == pytest.approx(exact, abs=3 * (exact / 2000) ** 0.5)


def test_a_star_is_no_better_than_its_shuffles():
    star = parse_newick("(a,b,c,d,e,f);")
    assert shuffle_p_value(Reference.of(REFERENCE), [star], shuffles=19, generator=Random(0)) == 1
