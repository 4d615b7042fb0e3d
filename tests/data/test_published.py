import csv
import hashlib
import shutil
from collections import defaultdict
from dataclasses import replace

import pytest
from PIL import Image, ImageDraw

from rovebench.data.catalogue import PUBLISHED, Download
from rovebench.data.opening import read_dataset, read_photos
from rovebench.data.published.installation import install
from rovebench.data.reading.survey import survey_dataset
from rovebench.errors import InputError
from rovebench.phylo.reference import match_reference
from rovebench.protocols import PAPER_2022, STANDARD_1
from rovebench.storage import local_copy
from tests.data import releases
from tests.data.releases import BIRDS, CARS, install_tiny, pack, write_cars, write_cub, write_rove

pytestmark = pytest.mark.usefixtures("mirror")


def leaves(dataset, split, protocol):
    species = dataset.splits[split]
    match = match_reference(dataset.reference, species, protocol=protocol, genera=dataset.genera)
    assert match.problem is None
    return match.tree.taxa


class TestRoveTree11:
    def test_the_release_with_the_real_tree(self, shared, tmp_path, cli):
        real = shared / "data/rove_tree_11"
        split_of = {"Staphylininae": "train", "Paederinae": "val", "Xantholininae": "test"}
        genera = defaultdict(list)
        for row in csv.DictReader((real / "genera.csv").read_text().splitlines()):
            genera[split_of[row["subfamily"]]].append(row["genus"])
        tree = (real / "reference_phylogeny.nwk").read_text()
        folder = write_rove(tmp_path, genera, tree, species=lambda genus: 2, photos=2)
        as_a_folder = read_dataset(folder)
        fetched = cli("data", "fetch", "Rove-Tree-11", "--from", pack(folder, tmp_path / "r.zip"))
        assert "176 photos of 88 classes" in fetched.stdout
        assert "176 photos, not 13,887; 88 classes, not 215; 84 train photos" in fetched.stderr

        for protocol in (STANDARD_1, PAPER_2022):
            dataset = read_dataset("rove-tree-11", protocol=protocol)
            assert (dataset.name, dataset.flip) == ("rove-tree-11", "vertical")
            assert (dataset.fingerprint, dataset.paper_clusters) == (as_a_folder.fingerprint, 88)
        for split, count in {"train": 21, "val": 14, "test": 9}.items():
            assert sorted(leaves(dataset, split, STANDARD_1)) == sorted(genera[split])
            assert len(leaves(dataset, split, PAPER_2022)) == 2 * count
        stats = cli("data", "stats", "rove-tree-11", "--json").json
        assert (stats["genera"], stats["tree_depth"]) == (44, 11)  # as in the paper's Table 1

    def test_species_in_polytomies_are_scored_as_each_protocol_says(self, tmp_path):
        dataset = read_dataset(install_tiny("rove-tree-11", tmp_path))
        assert sorted(leaves(dataset, "test", STANDARD_1)) == sorted(releases.ROVE_GENERA["test"])
        assert sorted(leaves(dataset, "test", PAPER_2022)) == list(dataset.splits["test"])

    def test_masks_and_a_second_copy_are_passed_over(self, tmp_path):
        folder = write_rove(tmp_path / "release", photos=2)
        expected = read_dataset(folder).fingerprint
        pack(folder, folder.parent / "rove.tgz", remove=False)
        write_rove(tmp_path / "other", photos=1).rename(folder.parent / "masks")
        (folder.parent / "phylogenyGenus.nh").write_text("((Ocypus,Tasgius),(Medon,Sunius));")
        assert read_dataset(install("rove-tree-11", [folder.parent])).fingerprint == expected

    def test_the_papers_split_holds_whatever_the_folders(self, tmp_path):
        folder = write_rove(tmp_path, photos=1)
        expected = read_dataset(folder).fingerprint
        for species in list(folder.glob("*/*")):
            species.rename(folder / species.name)
        assert read_dataset(install("rove-tree-11", [folder])).fingerprint == expected

    def test_two_unlike_sets_are_not_guessed_at(self, tmp_path):
        write_rove(tmp_path / "a", photos=1), write_rove(tmp_path / "b", photos=2)
        with pytest.raises(InputError, match=r"several sets of photos.*a/rove, b/rove"):
            install("rove-tree-11", [tmp_path / "a", tmp_path / "b"])

    @pytest.mark.parametrize("suffix", [".png", ".jpg"])
    def test_masks_or_a_foreign_tree_never_replace_a_copy(self, tmp_path, cli, suffix):
        before = read_dataset(install_tiny("rove-tree-11", tmp_path)).fingerprint
        for number, photo in enumerate(list(write_rove(tmp_path / "shapes").rglob("*.jpg"))):
            photo.unlink()
            mask = Image.new("L", (160, 64))
            ImageDraw.Draw(mask).ellipse([5, 5, 40 + number, 50], 255)
            mask.save(photo.with_suffix(suffix))
        (tmp_path / "shapes/rove/phylogeny.nh").unlink()
        (tmp_path / "other.nwk").write_text("((a,b),(c,d));")
        for source, cause in [("shapes", "no labelled photos"), ("other.nwk", "stays as it was")]:
            outcome = cli("data", "fetch", "rove-tree-11", "--from", tmp_path / source)
            assert (outcome.code, cause in outcome.stderr) == (2, True)
            assert read_dataset("rove-tree-11").fingerprint == before

    def test_neither_name_nor_format_chooses_between_photos(self, tmp_path):
        write_rove(tmp_path, photos=1).rename(tmp_path / "rove_masked")
        for photo in list((tmp_path / "rove_masked").rglob("*.jpg")):
            photo.rename(photo.with_suffix(".png"))
        sources = [tmp_path / "rove_masked", write_rove(tmp_path, photos=1)]
        with pytest.raises(InputError, match="several sets of photos"):
            install("rove-tree-11", sources)

    def test_the_message_says_what_to_get_and_where_to_put_it(self, cli, tmp_path, mirror):
        outcome = cli("data", "check", "rove-tree-11", "--json")
        place = tmp_path / "cache/downloads/rove-tree-11"
        assert (outcome.code, outcome.json["usable"], mirror.ranges) == (2, False, [])
        assert "doi.org/10.17894" in outcome.stderr
        assert str(place) in outcome.stderr
        pack(write_rove(tmp_path, photos=1), place / "download.zip")
        assert cli("data", "check", "rove-tree-11", "--json").json["images"] == 36


class TestCub200:
    @pytest.fixture
    def served(self, mirror, tmp_path, monkeypatch):
        folder, tree = write_cub(tmp_path)
        files = {}
        for part, path in {"archive": pack(folder, tmp_path / "birds.tgz"), "tree": tree}.items():
            content = mirror.files[path.name] = path.read_bytes()
            checksum = f"sha256:{hashlib.sha256(content).hexdigest()}"
            files[part] = Download(f"http://127.0.0.1/{path.name}", len(content), checksum)
        tiny = replace(PUBLISHED["cub200"], images=72, classes=24, **files)
        monkeypatch.setitem(PUBLISHED, "cub200", tiny)

    def test_the_name_downloads_once(self, served, mirror, cli):
        mirror.faults.append("cut")
        result = cli("data", "check", "cub200", "--json").json
        assert (result["images"], result["species"], result["problems"]) == (72, 24, [])
        assert read_dataset(local_copy("cub200")).fingerprint == result["fingerprint"]
        assert len(read_photos("CUB200").photos) == 72
        assert cli("data", "fetch", "cub200", "--json").json["problems"] == []
        assert mirror.ranges == [0, 1000, 0]

    def test_each_protocols_split_and_leaves(self, served):
        paper, standard = (read_dataset("cub200", protocol=p) for p in (PAPER_2022, STANDARD_1))
        assert paper.splits == {"train": tuple(BIRDS[:12]), "val": (), "test": tuple(BIRDS[12:])}
        assert (paper.scored_splits, paper.paper_clusters) == (("test",), 12)
        assert (standard.scored_splits, standard.flip) == (("val", "test"), "horizontal")
        assert standard.splits["test"] == paper.splits["test"]
        assert sorted(standard.splits["train"] + standard.splits["val"]) == BIRDS[:12]
        assert len(leaves(paper, "test", PAPER_2022)) == 12
        assert len(leaves(standard, "test", STANDARD_1)) == 8  # the tree stops at the genus

    def test_a_tree_that_cannot_be_had_is_missed_aloud_and_added_later(self, tmp_path, cli):
        folder, tree = write_cub(tmp_path)
        first = cli("data", "fetch", "cub200", "--from", folder)
        assert first.code == 0
        assert "404" in first.stderr
        assert "has no reference tree" in cli("data", "check", "cub200").stdout
        shutil.rmtree(folder)
        assert cli("data", "fetch", "cub200", "--from", tree, "--json").json["images"] == 72
        assert read_dataset("cub200").missing_from_tree == ()
        assert read_dataset("cub200").reference

    def test_an_ordinary_folder_keeps_its_validation_and_wins_over_the_name(
        self, tmp_path, monkeypatch, caplog
    ):
        shutil.copytree(install_tiny("cub200", tmp_path), tmp_path / "cub200")
        (tmp_path / "cub200/dataset.yaml").unlink()
        monkeypatch.chdir(tmp_path)
        dataset = read_dataset("cub200", protocol=PAPER_2022)
        assert dataset.root == tmp_path / "cub200"
        assert dataset.splits["val"]
        assert "read as an ordinary folder" in caplog.text


class TestCars196:
    def test_every_layout_gives_the_same_dataset(self, tmp_path, caplog):
        whole, halves = write_cars(tmp_path / "a"), write_cars(tmp_path / "b", "devkit")
        pack(whole / "car_ims", whole / "car_ims.tgz")
        for name in ("cars_train", "cars_test", "devkit"):
            pack(halves / name, halves / f"{name}.tgz")
        fingerprints = set()
        for sources in (sorted(whole.iterdir()), [halves], [write_cars(tmp_path / "c", "folders")]):
            dataset = read_dataset(install("cars196", sources), protocol=PAPER_2022)
            fingerprints.add(dataset.fingerprint)
        assert (len(fingerprints), len(dataset.photos), dataset.reference) == (1, 80, None)
        assert set(dataset.splits["train"]) == {name.replace("/", "-") for name in CARS[:10]}
        assert "cars_annos.mat is not the makers' file" in caplog.text

    def test_validation_takes_whole_makes_and_no_tree_is_missed(self, tmp_path, caplog):
        survey = survey_dataset(install_tiny("cars196", tmp_path))
        train, val = (
            {name.split()[0] for name in survey.dataset.splits[s]} for s in ("train", "val")
        )
        assert val
        assert sorted([*train, *val]) == ["AM", "Acura", "Audi", "BMW", "Eagle"]
        (warning,) = survey.problems.warnings
        assert "80 photos, not 16,185; 20 classes, not 196" in warning
        read_photos("cars196")
        assert warning in caplog.text

    def test_a_failed_fetch_leaves_the_earlier_copy(self, tmp_path, cli):
        before = read_dataset(install_tiny("cars196", tmp_path)).fingerprint
        source = tmp_path / "cars196-release"
        (source / "cars_annos.mat").write_text("<html>")
        for place, message in [
            (source, "Cannot read Cars196's labels"),
            (source / "car_ims", "car_ims.tgz and cars_annos.mat"),
            (source / "none", "does not exist"),
        ]:
            outcome = cli("data", "fetch", "cars196", "--from", place)
            assert outcome.code == 2
            assert message in outcome.stderr
        assert read_dataset("cars196").fingerprint == before
        assert not list(tmp_path.glob("cache/published/*.partial"))


def test_a_wrong_name_or_a_bare_archive_gets_the_way_on(cli, tmp_path):
    assert "rove-tree-11, cub200, cars196" in cli("data", "fetch", "cub").stderr
    (tmp_path / "birds.tar.gz").touch()
    assert "data fetch NAME --from" in cli("data", "check", tmp_path / "birds.tar.gz").stderr
