import pytest

from rovebench.scores import comparison

REFERENCE = "((Aus_bus,b),c,(d,e));"
ONE_SWAP = "((Aus_bus,c),b,(d,e));"


@pytest.fixture
def compare(cli, tmp_path):
    def run(reference, tree, *flags):
        (tmp_path / "reference.nwk").write_text(reference)
        (tmp_path / "tree.nwk").write_text(tree)
        return cli("compare", tmp_path / "reference.nwk", tmp_path / "tree.nwk", *flags)

    return run


def test_the_rove_beetle_trees(cli, shared):
    folder = shared / "data/rove_tree_11"
    trees = folder / "reference_phylogeny.nex", folder / "inferred_phylogeny.nwk"
    scores = cli("compare", *trees, "--json").json
    assert (scores["taxa"], scores["robinson_foulds"]) == (44, 53)
    assert (scores["clades_recovered"], scores["reference_clades"]) == (11, 34)
    assert scores["align_paper"] == pytest.approx(12.7178, abs=5e-5)
    assert scores["align"] == pytest.approx(34 - scores["nye_similarity"])
    assert 0 < scores["relative_align"] < 0.6
    assert scores["shuffle_p_value"] == 1 / 1000


def test_other_leaves_are_pruned_and_named(compare):
    reference = "(((Aus_bus,Philonthus),b),c,(d,e));"
    outcome = compare(reference, "(('aus bus',B),C,((D,Filonthus),E));", "--json")
    assert outcome.json["taxa"] == 5
    assert outcome.json["align"] == outcome.json["clustering_info_distance"] == 0
    assert outcome.json["only_in_reference"] == ["Philonthus"]
    assert "Filonthus (is it Philonthus?)" in outcome.stderr


def test_species_join_their_genus(compare):
    tree = "(((A_a,A_b),A_c),(B_a,C_a),(D_a,X_a));"
    outcome = compare("((A,B),(C,(D_a,Z)));", tree, "--json")
    spelled_out = compare("(((A_a,A_b,A_c),B_a),(C_a,(D_a,Z)));", tree, "--json").json
    assert outcome.json == spelled_out | {"placed_by_genus": ["A_a", "A_b", "A_c", "B_a", "C_a"]}
    assert (outcome.json["only_in_reference"], outcome.json["only_in_tree"]) == (["Z"], ["X_a"])
    assert (outcome.json["reference_clades"], outcome.json["clades_recovered"]) == (2, 1)
    assert outcome.json["clades_contradicted"] == outcome.json["clades_undecided"] == 1
    assert "only the genus" in outcome.stderr


def test_a_taxonomy_names_the_genera(compare, tmp_path):
    table = tmp_path / "taxonomy.csv"
    table.write_text("species,genus\nW w,A\nX x,B\nY y,C\nZ z,D\n")
    scores = compare("((A,B),(C,D));", "((W_w,X_x),(Y_y,Z_z));", "--taxonomy", table, "--json").json
    assert (scores["taxa"], scores["align"], scores["only_in_reference"]) == (4, 0, [])


def test_a_sample_is_averaged_after_its_burn_in(compare):
    sample = ONE_SWAP * 3 + REFERENCE
    scores = compare(REFERENCE, sample, "--burn-in", 0.5, "--json").json
    assert (scores["trees"], scores["robinson_foulds"]) == (2, 1)
    assert (scores["clades_recovered"], scores["clades_contradicted"]) == (1.5, 0.5)
    assert scores["align"] == pytest.approx(1 / 3)
    assert scores["quartet_agreement"] == pytest.approx(4 / 5)


def test_ratios_against_a_star_are_null(compare):
    outcome = compare("(Aus_bus,b,c,d,e);", REFERENCE, "--json")
    assert outcome.json["relative_align"] is outcome.json["quartet_agreement"] is None
    assert "resolves nothing" in outcome.stderr


def test_large_trees_get_fewer_random_draws_and_say_so(compare, monkeypatch):
    monkeypatch.setattr(comparison, "_LEAVES_WITH_ALL_RANDOM_TREES", 2)
    monkeypatch.setattr(comparison, "_LEAVES_WITH_ALL_SHUFFLES", 1)
    scores = compare(REFERENCE, REFERENCE, "--json").json
    assert (scores["random_trees"], scores["shuffles"]) == (64, 19)
    monkeypatch.setattr(comparison, "_LEAVES_WITH_ANY_SHUFFLES", 4)
    scores = compare(REFERENCE, REFERENCE, "--json").json
    assert (scores["shuffle_p_value"], scores["shuffles"]) == (None, 0)


def test_the_table_for_people(compare):
    lines = [line.split()[:2] for line in compare(REFERENCE, ONE_SWAP).stdout.splitlines()]
    assert ["align", "0.6667"] in lines
    assert ["robinson_foulds", "2"] in lines


@pytest.mark.parametrize(
    ("tree", "flags", "cause"),
    [
        ("((x,y),(d,e));", [], "share 2 leaves"),
        (REFERENCE + "((b,c),(d,e));", [], "Trees 1 and 2 of the sample differ in Aus_bus"),
        ("((b,c),(d,b));", [], "tree.nwk: These taxa appear more than once: b"),
        (REFERENCE, ["--burn-in", 25], "such as 0.25"),
    ],
)
def test_bad_input_exits_2(compare, tree, flags, cause):
    outcome = compare(REFERENCE, tree, *flags)
    assert (outcome.code, outcome.stdout) == (2, "")
    assert cause in outcome.stderr
