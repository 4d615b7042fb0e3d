import pytest

from rovebench.phylo.io.tree_files import format_newick, parse_newick
from rovebench.phylo.reference import match_reference
from rovebench.protocols import PAPER_2022, STANDARD_1
from tests.scores import plain

SPECIES = ["A_x", "A_y", "A_z", "B_x", "C_x", "C_y", "D_x"]
GENUS_LEAVES = "(((A,B),(C,D)),E);"
SPECIES_IN_POLYTOMIES = "((((a x,a y,a z),b x),((c x,c y),d x)),e x);"


def match(text, species=SPECIES, protocol=STANDARD_1, **options):
    return match_reference(parse_newick(text), species, protocol=protocol, **options)


def assert_same_tree(tree, text):
    expected = parse_newick(text)
    assert sorted(tree.taxa) == sorted(expected.taxa)
    assert sorted(map(sorted, plain.clades(tree))) == sorted(map(sorted, plain.clades(expected)))
    assert all(parent > node for node, parent in enumerate(tree.parents[:-1]))


def test_species_keep_their_own_spelling_and_those_missing_are_reported():
    found = match("(('a x':1,B_X:1):1,((c x:1,c y:1):1,(d x:1,e x:1):1):1);")
    assert format_newick(found.tree) == "((A_x:1,B_x:1):1,((C_x:1,C_y:1):1,D_x:2):1);"
    assert found.left_out == ("A_y", "A_z")
    assert found.problem is None


@pytest.mark.parametrize("text", [GENUS_LEAVES, SPECIES_IN_POLYTOMIES])
class TestGenusLevelReference:
    def test_the_standard_protocol_scores_genera(self, text):
        found = match(text)
        assert found.leaf_of == {name: name[0] for name in SPECIES}
        assert_same_tree(found.tree, "((A,B),(C,D));")

    def test_the_paper_scores_species_in_polytomies(self, text):
        found = match(text, protocol=PAPER_2022)
        assert found.leaf_of == {name: name for name in SPECIES}
        assert_same_tree(found.tree, "(((A_x,A_y,A_z),B_x),((C_x,C_y),D_x));")

    def test_every_split_gets_the_rank_of_the_whole_reference(self, text):
        assert set(match(text, ["B_x", "C_x", "C_y", "D_x"]).tree.taxa) == set("BCD")


@pytest.mark.parametrize(
    "text",
    [
        "((((A_x,A_y),A_z),B_x),((C_x,C_y),D_x));",  # resolved within a genus
        "(((A_x,A_y,A_z),(B_x,C_x)),(C_y,D_x));",  # a genus in two places
        "(((A_x,A_y),B_x),((C_x,C_y),D_x));",  # pairs say nothing about the rank
    ],
)
def test_a_reference_that_resolves_species_keeps_them(text):
    assert_same_tree(match(text).tree, text)


def test_a_reference_may_mix_ranks():
    found = match("((a,B_x),(C_x,(C_y,D)));")
    assert_same_tree(found.tree, "((a,B_x),(C_x,(C_y,D)));")
    assert found.leaf_of["A_z"] == "a"


def test_a_taxonomy_overrides_the_first_word():
    found = match(GENUS_LEAVES, ["gadwall", "A_x", "B_x"], genera={"Gadwall": "c", "a x": "D"})
    assert found.leaf_of == {"gadwall": "C", "A_x": "D", "B_x": "B"}


@pytest.mark.parametrize(
    ("text", "protocol", "cause"),
    [
        ("((p,q),(r,s));", STANDARD_1, "fall on 0"),
        ("((A,B),(C,s));", STANDARD_1, "fall on 3"),
        ("((A,B,C),D);", STANDARD_1, "all relationships"),
        ("((A,q),(r,s));", PAPER_2022, "fall on 3"),
    ],
)
def test_an_unusable_reference_says_why(text, protocol, cause):
    assert cause in match(text, protocol=protocol).problem
