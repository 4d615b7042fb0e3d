from collections import Counter

import dendropy
import numpy as np
import pytest

from rovebench.phylo.engines.inference import infer_tree
from rovebench.phylo.io.tree_files import format_newick, parse_newick
from rovebench.phylo.posterior.draws import Draws, inner_ages
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.phylo.posterior.summaries import clade_names, summarise
from tests.phylo.posteriors import clades_of, simulated


def summary_of(newicks, *, likelihoods=None):
    parents, ages = [], []
    for tree in map(parse_newick, newicks):
        order = np.argsort(tree.taxa)
        parents.append(np.concatenate([tree.parents[order], tree.parents[len(order) :]]))
        ages.append(inner_ages(tree))
    likelihoods = np.zeros(len(ages)) if likelihoods is None else np.array(likelihoods, float)
    taxa = tuple(sorted(tree.taxa))
    draws = Draws(taxa, 2, np.array(parents), np.array(ages), likelihoods, np.ones(len(ages)))
    return summarise(draws, InferenceSettings(), moves=1, seconds=0.0)


def ladder(order, ages=(0.2, 0.4, 0.6)):
    text, below = order[0], 0
    for taxon, age in zip(order[1:], [*ages, 1], strict=True):
        text, below = f"({text}:{age - below},{taxon}:{age})", age
    return text + ";"


def groups(tree):
    return {"".join(clade) for clade in clade_names(tree)[:-1]}


def test_the_three_summary_trees_differ_as_they_should():
    orders = ["edcba"] * 3 + ["abcde"] * 2 + ["abced"] * 2 + ["abdce"] * 2 + ["acbde"]
    sample = summary_of(map(ladder, orders))
    assert groups(sample.map_tree) == {"de", "cde", "bcde"}
    assert sample.map_probability == 0.3
    assert groups(sample.summary_tree) == {"ab", "abc", "abcd"}
    assert sample.summary_tree.support[5:] == pytest.approx([0.6, 0.5, 0.5, 1])
    assert groups(sample.majority_tree) == {"ab"}  # half is no majority


def test_density_decides_among_equally_frequent_topologies():
    orders = ["abcde", "edcba", "acbde", "adbce"] * 2
    sample = summary_of(map(ladder, orders), likelihoods=[0, 0, 0, 0, 0, 0, 5, 0])
    assert groups(sample.map_tree) == {"ac", "abc", "abcd"}


def test_an_age_interval_is_the_shortest_with_95_percent():
    ages = [*np.linspace(0.01, 0.19, 19), 0.39]
    sample = summary_of(ladder("abcde", (age, 0.4, 0.6)) for age in ages)
    [pair] = [clade for clade in sample.clades if clade.taxa == ("a", "b")]
    assert pair.age == pytest.approx(0.105)
    assert pair.age_interval == pytest.approx((0.01, 0.19))


def test_a_clade_is_never_drawn_older_than_its_parent():
    trees = [ladder("abcde", (0.5, 0.6, 0.7))] * 4
    trees += [ladder(order, (0.1, 0.2, 0.7)) for order in ("acbde", "bcade") * 3]
    tree = summary_of(trees).summary_tree
    assert "ab" in groups(tree)
    assert inner_ages(tree) == pytest.approx([0.2, 0.2, 0.7, 1])


def test_summaries_agree_with_counting_and_with_dendropy():
    sample = infer_tree(simulated(9, 6), InferenceSettings(moves=30_000))
    assert len(sample.trees) == sample.trace.sigma2.size  # short enough to keep every draw
    counts = Counter(clade for tree in sample.trees for clade in clade_names(tree)[:-1])
    shares = {clade: count / len(sample.trees) for clade, count in counts.items()}
    assert clades_of(sample) == pytest.approx({c: p for c, p in shares.items() if p >= 0.01})

    text = "\n".join(map(format_newick, sample.trees))
    trees = dendropy.TreeList.get(data=text, schema="newick", rooting="force-rooted")
    for ours, theirs in [
        (
            sample.summary_tree,
            trees.maximum_product_of_split_support_tree(include_external_splits=True),
        ),
        (sample.majority_tree, trees.consensus(min_freq=0.5001)),
    ]:
        expected = {
            tuple(sorted(leaf.taxon.label for leaf in node.leaf_iter()))
            for node in theirs.internal_nodes()
        }
        assert set(clade_names(ours)) == expected
