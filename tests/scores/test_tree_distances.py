"""tree_pairs.json holds values from the paper's own function and from TreeDist 2.12.0."""

import json
from functools import reduce
from pathlib import Path
from random import Random

import pytest

from rovebench.phylo.bipartitions import Reference
from rovebench.phylo.io.tree_files import parse_newick
from rovebench.phylo.rooting import rooted_on
from rovebench.scores import tree_distances
from rovebench.scores.quartets import quartet_agreement, resolved_quartets, shared_quartets
from rovebench.scores.tree_distances import align, align_paper
from tests.scores import plain

CASES = json.loads(Path(__file__).with_name("tree_pairs.json").read_text())
SCORES = {
    "align_paper": align_paper,
    "rf": tree_distances.robinson_foulds,
    "nye_similarity": tree_distances.nye_similarity,
    "cid": tree_distances.clustering_info_distance,
}


def score(function, reference, tree):
    return function(Reference.of(parse_newick(reference)), [parse_newick(tree)])[0]


def check(case):
    for name, function in SCORES.items():
        for pair in [(case["reference"], case["inferred"]), (case["inferred"], case["reference"])]:
            assert score(function, *pair) == pytest.approx(case[name], abs=1e-9), name


class TestReferenceValues:
    @pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
    def test_synthetic_pairs(self, case):
        check(case)

    def test_rove_beetle_genera(self, shared):
        case = json.loads((shared / "reference/align/cases.json").read_text())[-1]
        assert case["n_leaves"] == 44
        check(case)


class TestWorkedExamples:
    def test_a_star_wins_align_paper_but_pays_for_every_split_in_align(self):
        pair = "(((a,b),c),((d,e),f));", "(a,b,c,d,e,f);"
        assert score(align_paper, *pair) == 0
        assert score(align, *pair) == 3

    def test_the_root_moves_align_paper_only(self):
        pair = "((a,b),(c,d));", "(((a,b),c),d);"
        assert score(align_paper, *pair) == 0.5
        assert score(align, *pair) == 0

    def test_a_conflict_at_the_root_counts_once(self):
        assert score(align, "((a,b),(c,d));", "((a,c),(b,d));") == pytest.approx(2 / 3)

    @pytest.mark.parametrize("tree", ["(((a,b),c),(d,(e,f)));", "((a,(b,c)),((d,f),e));"])
    @pytest.mark.parametrize(
        ("function", "perfect"), [(align, 0), (align_paper, 0), (quartet_agreement, 1)]
    )
    def test_resolving_a_polytomy_is_free(self, tree, function, perfect):
        assert score(function, "((a,b,c),(d,e,f));", tree) == perfect

    def test_quartets_of_one_swap(self):
        # Of the five quartets, abcd and abce change.
        assert score(quartet_agreement, "((a,b),c,(d,e));", "((a,c),b,(d,e));") == 3 / 5


class TestAgainstPlainTwins:
    @pytest.mark.parametrize("seed", range(30))
    def test_matchings_and_quartets(self, seed):
        generator = Random(seed)
        taxa = [f"t{number}" for number in range(generator.randint(4, 13))]
        reference, *trees = [
            plain.random_tree(taxa, generator, widest=generator.randint(2, 4)) for _ in range(4)
        ]
        trees.append(trees[0])
        known = Reference.of(reference)
        for fast in (align, align_paper, tree_distances.clustering_info_distance):
            expected = [getattr(plain, fast.__name__)(reference, tree) for tree in trees]
            assert fast(known, trees) == pytest.approx(expected, abs=1e-12)
        for tree in trees:
            both = plain.quartets(reference) & plain.quartets(tree)
            assert shared_quartets(known, tree) == len(both)
            assert resolved_quartets(tree) == len(plain.quartets(tree))

    @pytest.mark.parametrize("seed", range(20))
    def test_trees_that_share_most_of_their_splits(self, seed):
        generator = Random(seed)
        taxa = [f"t{number}" for number in range(generator.randint(6, 24))]
        reference = plain.random_tree(taxa, generator, widest=generator.randint(2, 3))
        swaps = [generator.sample(taxa, 2) for _ in range(3)]
        trees = [reference.renamed({one: other, other: one}) for one, other in swaps]
        trees += [rooted_on(tree, taxa[:1]) for tree in (reference, *trees)]
        for fast in (align, align_paper):
            expected = [getattr(plain, fast.__name__)(reference, tree) for tree in trees]
            assert fast(Reference.of(reference), trees) == pytest.approx(expected, abs=1e-12)

    def test_a_ladder_whose_matchings_need_the_longest_searches(self):
        taxa = [f"t{number}" for number in range(60)]
        ladder = parse_newick(reduce("({},{})".format, taxa))
        other = plain.random_tree(taxa, Random(0))
        for reference, tree in [(ladder, other), (other, ladder)]:
            expected = plain.align(reference, tree)
            assert align(Reference.of(reference), [tree]) == pytest.approx([expected], abs=1e-12)

    def test_trees_too_large_for_one_block(self):
        generator = Random(0)
        taxa = [f"t{number}" for number in range(150)]
        reference, *trees = [plain.random_tree(taxa, generator) for _ in range(3)]
        known = Reference.of(reference)
        expected = [plain.align(reference, tree) for tree in trees]
        assert align(known, trees * 50) == pytest.approx(expected * 50, abs=1e-9)
        assert shared_quartets(known, reference) == 150 * 149 * 148 * 147 // 24
