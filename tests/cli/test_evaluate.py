import numpy as np
import pytest

from rovebench.phylo.io.tree_files import parse_newick

REFERENCE = "(((Aus,Bus),Cus),(Dus,(Eus,Fus)));"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Two species of each genus, evolved along the reference, and one that it lacks."""
    generator = np.random.default_rng(0)
    tree = parse_newick(REFERENCE)
    genus_means = tree.membership().T @ generator.normal(size=(len(tree.parents), 128))
    means = np.vstack([np.repeat(genus_means, 2, axis=0), np.zeros(128)])
    means += 0.1 * generator.normal(size=means.shape)
    species = [*(f"{genus} {epithet}" for genus in tree.taxa for epithet in "xy"), "stray"]
    vectors = np.repeat(means, 3, axis=0) + 0.001 * generator.normal(size=(39, 128))
    np.savez(tmp_path / "test.npz", embeddings=vectors, labels=np.repeat(species, 3))
    (tmp_path / "genera.nwk").write_text(REFERENCE)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_without_a_reference(cli, folder):
    scores = cli("evaluate", "test.npz", "--json").json
    assert scores["recall_at_1"] == scores["map_at_r"] == scores["nmi"] == 1
    assert "align" not in scores


def test_species_against_a_tree_of_genera(cli, folder):
    outcome = cli("evaluate", "test.npz", "--reference", "genera.nwk", "--json")
    assert outcome.json["relative_align"] < 0.05
    assert (outcome.json["taxa"], outcome.json["converged"]) == (6, True)
    assert outcome.json["left_out"] == ["stray"]
    assert "stray" in outcome.stderr


def test_the_papers_protocol_with_a_taxonomy(cli, folder):
    (folder / "taxonomy.csv").write_text("Species;Genus\nStray;Aus\n")
    flags = "--protocol paper-2022 --taxonomy taxonomy.csv --dataset-species 30 --json"
    scores = cli("evaluate", "test.npz", "--reference", "genera.nwk", *flags.split()).json
    assert (scores["protocol"], scores["taxa"], scores["left_out"]) == ("paper-2022", 13, [])
    assert scores["nmi"] < 0.9


def test_too_few_moves_are_flagged(cli, folder):
    outcome = cli("evaluate", "test.npz", "--reference", "genera.nwk", "--moves", 500, "--json")
    assert outcome.json["converged"] is False
    assert "NOT CONVERGED" in outcome.stderr


def test_a_species_in_two_genera_exits_2(cli, folder):
    (folder / "taxonomy.csv").write_text("species,genus\nCus cus,Aus\nCus_cus,Bus\n")
    outcome = cli("evaluate", "test.npz", "--reference", "genera.nwk", "--taxonomy", "taxonomy.csv")
    assert outcome.code == 2
    assert "Cus_cus is put in the genera Aus, Bus" in outcome.stderr


def test_flags_without_effect_are_named(cli, folder):
    assert "Give --reference" in cli("evaluate", "test.npz", "--taxonomy", "t.csv").stderr
    assert "does not use" in cli("evaluate", "test.npz", "--dataset-species", 30).stderr


def test_a_reference_of_other_taxa_exits_2(cli, folder):
    (folder / "other.nwk").write_text("((p,q),(r,s));")
    outcome = cli("evaluate", "test.npz", "--reference", "other.nwk")
    assert (outcome.code, outcome.stdout) == (2, "")
    assert "test.npz against other.nwk: the species fall on 0" in outcome.stderr
