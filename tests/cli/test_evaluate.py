import shutil

import numpy as np
import pytest

from rovebench.data.opening import read_dataset
from rovebench.phylo.io.tree_files import parse_newick
from rovebench.protocols import STANDARD_2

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


def test_species_that_the_model_was_fitted_to_do_not_get_the_protocols_name(cli, folder):
    arrays = dict(np.load("test.npz")) | {"model": "My [b]Net"}
    np.savez("new.npz", **arrays, fitted_species=["Zus z"])
    np.savez("seen.npz", **arrays, fitted_species=["Zus z", "aus_x"])
    new, seen = (cli("evaluate", file, "--json") for file in ("new.npz", "seen.npz"))
    assert (new.json["protocol"], new.json["departures"], new.stderr) == ("standard-1", [], "")
    assert (seen.json["protocol"], seen.json["model"]) == (None, "My [b]Net")
    assert seen.json["departures"] == ["The model was fitted to 1 of the species scored: Aus x."]
    assert seen.stderr.count(seen.json["departures"][0]) == 1
    shown = cli("evaluate", "seen.npz").stdout
    assert shown.split()[:2] == ["protocol", "none"]
    assert "Model: My [b]Net" in shown


def test_a_dataset_says_whether_these_are_its_test_photos(cli, tiny_photos, tmp_path):
    dataset = read_dataset(tiny_photos)

    def evaluate(photos, *flags):
        vectors = np.random.default_rng(0).normal(size=(len(photos), 8))
        np.savez(tmp_path / "a.npz", embeddings=vectors, labels=[p.species for p in photos])
        return cli("evaluate", tmp_path / "a.npz", "--moves", 500, "--json", *flags)

    test = dataset.photos_of("test")
    by_data = evaluate(test, "--data", tiny_photos).json
    assert by_data.pop("fingerprint") == dataset.fingerprint
    assert by_data == evaluate(test, "--reference", tiny_photos / "phylogeny.nwk").json
    assert by_data["protocol"] == "standard-1"
    others = len(dataset.species) - len(dataset.splits["test"])
    for photos, cause in (
        (dataset.photos, f"The test split lacks {others} of the species scored"),
        ([p for p in test if p.species != test[0].species], "lack 1 of the test species"),
        (test[1:], f"{len(test) - 1} embeddings of {len(test)} test photos"),
    ):
        outcome = evaluate(photos, "--data", tiny_photos)
        (departure,) = outcome.json["departures"]
        assert outcome.json["protocol"] is None
        assert cause in departure
        assert departure in outcome.stderr


def test_standard_2_finds_the_fold_and_the_specimens_in_the_dataset(cli, tiny_photos, tmp_path):
    root = shutil.copytree(tiny_photos, tmp_path / "beetles")
    rows = [f"{p.id},{p.species},{p.species}" for p in read_dataset(root).photos]
    (root / "manifest.csv").write_text("\n".join(["path,species,specimen", *rows]))
    photos = read_dataset(root, protocol=STANDARD_2, fold=1).photos_of("test")

    def evaluate(*flags, **arrays):
        vectors = np.random.default_rng(0).normal(size=(len(photos), 8))
        labels = [photo.species for photo in photos]
        np.savez(tmp_path / "a.npz", embeddings=vectors, labels=labels, **arrays)
        flags = ("--data", root, "--protocol", "standard-2", "--json", *flags)
        return cli("evaluate", tmp_path / "a.npz", *flags).json

    found = evaluate(ids=[photo.id for photo in photos])
    assert (found["protocol"], found["fold"], found["ranked"]) == ("standard-2", 1, True)
    assert found["recall_at_1"] is None  # each species has one specimen
    assert 0 < found["relative_align_error"] < 0.005
    assert "specimens apart" in evaluate("--moves", 500)["departures"][0]
    assert evaluate("--moves", 500, "--fold", 0)["protocol"] is None
