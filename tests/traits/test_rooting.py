import dendropy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rovebench import InferenceSettings, InputError, estimate_tree, format_newick
from rovebench.phylo.io.records import TreeRecord
from rovebench.phylo.io.tree_files import parse_newick
from rovebench.phylo.posterior.summaries import clade_names
from rovebench.phylo.rooting import intruders, rooted_on
from rovebench.traits.tips import Tips
from rovebench.workflows.tree.taxa import match_taxa
from tests.traits.simulated import species, specimens


def paths(tree):
    under = tree.membership()
    return np.einsum("n,nij->ij", tree.lengths, under[:, :, None] ^ under[:, None, :])


@pytest.mark.parametrize(
    ("before", "outgroup", "after", "among"),
    [
        ("((a:1,b:1):2,(c:2,d:2):1);", "a", "(a:0.5,(b:1,(c:2,d:2):3):0.5);", ""),
        ("((a:1,b:1):2,(c:2,d:2):1);", "cd", "((a:1,b:1):2,(c:2,d:2):1);", ""),
        ("(a,b,(c,d,e));", "ab", "((a,b),(c,d,e));", ""),
        ("(a,(b,(c,(d,e))));", "ab", "((a,b),(c,(d,e)));", ""),
        ("((a,x),(b,(c,(d,e))));", "ab", "(((a,x),b),(c,(d,e)));", "x"),
        ("(a:1,b:1);", "b", "(a:1,b:1);", ""),
    ],
)
def test_worked_examples(before, outgroup, after, among):
    tree = parse_newick(before)
    assert format_newick(rooted_on(tree, set(outgroup))) == after
    assert intruders(tree, set(outgroup)) == tuple(among)


@given(st.integers(3, 12), st.integers(0, 999), st.data())
def test_rooting_keeps_every_path_and_moves_nothing_the_second_time(count, seed, data):
    tree, _ = species(count, traits=1, seed=seed)
    outgroup = data.draw(st.sets(st.sampled_from(tree.taxa), min_size=1, max_size=count - 1))
    rooted = TreeRecord.of(rooted_on(tree, outgroup)).checked_tree()
    np.testing.assert_allclose(paths(rooted), paths(tree))
    assert format_newick(rooted_on(rooted, outgroup)) == format_newick(rooted)
    side = tuple(sorted({*outgroup, *intruders(tree, outgroup)}))
    assert len(side) == 1 or side in clade_names(rooted)


def test_support_is_dendropys_frequency_of_the_unrooted_split():
    _, matrix = species(7, traits=6, seed=4)
    settings = InferenceSettings(moves=20_000)
    plain = estimate_tree(matrix, settings)
    in_a_pair = min(clade_names(plain.tree), key=len)[0]
    rooted = estimate_tree(matrix, settings, outgroup=in_a_pair)
    text = "".join(map(format_newick, plain.sample.trees))
    trees = dendropy.TreeList.get(data=text, schema="newick", rooting="force-unrooted")
    *values, ingroup, root = rooted.supports[0].values[7:]
    assert np.isnan([ingroup, root]).all()
    assert min(values) < 0.9
    for clade, value in zip(clade_names(rooted.tree), values, strict=False):
        assert value == pytest.approx(trees.frequency_of_bipartition(labels=clade))
    majority = {clade.taxa for clade in rooted.sample.clades if clade.probability > 0.5}
    assert set(clade_names(rooted.sample.majority_tree)[:-1]) == majority


def test_specimen_support_stays_with_its_split_on_any_root():
    embeddings = specimens(species(8, traits=10, seed=5)[1], photos=3, noise=1.0)

    def by_split(outgroup):
        estimate = estimate_tree(
            embeddings, InferenceSettings(engine="nj"), outgroup=outgroup, resamples=20
        )
        everything = frozenset(estimate.tree.taxa)
        return {
            frozenset({frozenset(clade), everything - set(clade)}): value
            for clade, value in zip(
                clade_names(estimate.tree), estimate.tree.support[8:], strict=True
            )
            if not np.isnan(value)
        }

    assert by_split("G00") == by_split("G05")
    assert len(set(by_split("G00").values())) > 2


class TestNames:
    SPECIES = ("Aus bus", "Aus cus", "Dus eus", "Fus gus L., 1758")

    @pytest.mark.parametrize(
        ("outgroup", "places"),
        [("aus", [0, 1]), ("AUS_BUS, dus", [0, 2]), (["Fus gus L., 1758", "Dus"], [2, 3])],
    )
    def test_species_and_genera_match(self, outgroup, places):
        expected = tuple(self.SPECIES[place] for place in places)
        assert match_taxa(Tips.named(self.SPECIES), outgroup=outgroup).outgroup == expected

    def test_a_stated_genus_counts(self):
        plan = match_taxa(Tips.named(self.SPECIES), outgroup="Xus", genera={"dus_eus": "Xus"})
        assert plan.outgroup == ("Dus eus",)

    @pytest.mark.parametrize(
        ("outgroup", "cause"),
        [("Dus eos", "did you mean Dus eus"), ("Aus,Dus,Fus", "every species"), ("", "no species")],
    )
    def test_errors(self, outgroup, cause):
        with pytest.raises(InputError, match=cause):
            match_taxa(Tips.named(self.SPECIES), outgroup=outgroup)
