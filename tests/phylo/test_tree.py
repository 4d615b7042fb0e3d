import dendropy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rovebench.data.simulation.evolution import simulate_tree
from rovebench.phylo.io.tree_files import format_newick
from rovebench.phylo.tree import Tree

# ((a:1,b:2):3,(c:4,d:5,e:6):7);
SMALL = Tree(
    tuple("abcde"), np.array([5, 5, 6, 6, 6, 7, 7, -1]), np.array([1, 2, 4, 5, 6, 3, 7, 0.0])
)


class TestWorkedExamples:
    def test_children_and_membership(self):
        assert SMALL.root == 7
        assert SMALL.children() == [[], [], [], [], [], [0, 1], [2, 3, 4], [5, 6]]
        assert SMALL.membership()[5:].tolist() == [[1, 1, 0, 0, 0], [0, 0, 1, 1, 1], [1] * 5]

    def test_renaming_leaves_other_names(self):
        assert SMALL.renamed({"b": "x", "z": "y"}).taxa == tuple("axcde")

    def test_pruning_adds_up_the_branches_that_merge(self):
        pruned = SMALL.pruned({"a", "c", "d", "stranger"})
        assert pruned.taxa == ("a", "c", "d")
        assert pruned.parents.tolist() == [4, 3, 3, 4, -1]
        assert pruned.lengths.tolist() == [4, 4, 5, 7, 0]

    def test_pruning_to_a_clade_makes_it_the_root(self):
        pruned = SMALL.pruned("ab")
        assert (pruned.parents.tolist(), pruned.lengths.tolist()) == ([2, 2, -1], [1, 2, 0])

    def test_pruning_to_one_leaf(self):
        assert SMALL.pruned("e").parents.tolist() == [-1]

    def test_pruning_invents_no_lengths(self):
        assert Tree(SMALL.taxa, SMALL.parents).pruned("acd").lengths is None

    def test_a_ladder_deeper_than_the_call_stack(self):
        count = 5000
        parents = np.array(
            [count, *range(count, 2 * count - 1), *range(count + 1, 2 * count - 1), -1]
        )
        ladder = Tree(tuple(map(str, range(count))), parents)
        assert len(ladder.pruned(ladder.taxa[::2]).parents) == count - 1


@given(seed=st.integers(0, 999), kept=st.integers(2, 11))
def test_pruning_keeps_the_distances_that_dendropy_measures(seed, kept):
    rng = np.random.default_rng(seed)
    tree = simulate_tree(12, rng)
    pruned = tree.pruned(rng.choice(tree.taxa, kept, replace=False).tolist())
    names = dendropy.TaxonNamespace()
    whole, part = (
        dendropy.Tree.get(
            data=format_newick(each), schema="newick", taxon_namespace=names
        ).phylogenetic_distance_matrix()
        for each in (tree, pruned)
    )
    pairs = list(part.distinct_taxon_pair_iter())
    assert len(pairs) == kept * (kept - 1) / 2
    assert [part(*pair) for pair in pairs] == pytest.approx([whole(*pair) for pair in pairs])
    assert len(pruned.parents) == 2 * kept - 1
    assert (pruned.parents[:-1] > np.arange(pruned.root)).all()


def test_pruning_everything_is_an_error():
    with pytest.raises(ValueError, match="none of the leaves"):
        SMALL.pruned(["z"])
