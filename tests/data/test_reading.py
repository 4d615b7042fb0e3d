import shutil
import unicodedata

import pytest

from rovebench.data.opening import read_dataset, read_photos
from rovebench.data.reading.survey import survey_dataset
from rovebench.errors import InputError
from rovebench.phylo.io.tree_files import read_tree
from rovebench.phylo.reference import match_reference
from rovebench.protocols import STANDARD_1


def warnings_of(path, **options):
    problems = survey_dataset(path, **options).problems
    assert problems.errors == []
    return "\n".join(problems.warnings)


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def move_into(root, folder, species):
    (root / folder).mkdir(parents=True, exist_ok=True)
    for name in species:
        (root / name).rename(root / folder / name)


class TestSameAsTheCleanFolder:
    @pytest.fixture(autouse=True)
    def fingerprint_survives(self, clean):
        before = read_dataset(clean).fingerprint
        yield
        assert read_dataset(clean).fingerprint == before

    def test_images_folder(self, clean, twelve):
        move_into(clean, "Images", twelve)
        assert read_dataset(clean).photos[0].id == "Images/Aus_a/0.png"
        assert "Give that folder" in warnings_of(clean / "Images")

    @pytest.mark.parametrize("above", ["", "images/"])
    def test_split_folders(self, clean, above):
        names = {"train": "Training", "val": "valid", "test": "TEST"}
        for split, species in read_dataset(clean).splits.items():
            move_into(clean, above + names[split], species)
        assert read_dataset(clean, split_seed=1).splits == read_dataset(clean).splits

    def test_clutter_is_passed_over_in_silence(self, clean):
        for name in [".DS_Store", "Aus_a/._0.png", "Aus_a/Thumbs.db", "__MACOSX/Aus_a/0.png"]:
            (clean / name).parent.mkdir(parents=True, exist_ok=True)
            (clean / name).write_text("junk")
        assert warnings_of(clean) == ""

    def test_subfolders_and_upper_case_suffixes(self, clean):
        (clean / "Aus_a/dorsal/2020").mkdir(parents=True)
        (clean / "Aus_a/0.png").rename(clean / "Aus_a/dorsal/2020/é.PNG")
        assert warnings_of(clean) == ""

    def test_linked_folders_and_loops(self, clean, tmp_path):
        (clean / "Aus_a").rename(tmp_path / "elsewhere")
        (clean / "Aus_a").symlink_to(tmp_path / "elsewhere")
        (clean / "Bus_a/again").symlink_to(clean / "Bus_a")
        (clean / "Cus_a/up").symlink_to(clean)
        assert "Bus_a/again, Cus_a/up" in warnings_of(clean)

    def test_names_match_across_case_gaps_and_quotes(self, clean):
        (clean / "Aus_a").rename(clean / "AUS A")
        edit(clean / "phylogeny.nwk", "Fus_b", "'fus b'")
        (clean / "phylogeny.nwk").rename(clean / "Phylogeny.TRE")
        assert warnings_of(clean) == ""

    def test_two_spellings_are_one_species(self, clean):
        (clean / "aus a").mkdir()
        (clean / "Aus_a/1.png").rename(clean / "aus a/1.png")
        assert "Aus_a = aus a" in warnings_of(clean)

    def test_what_is_left_out_is_named(self, clean):
        (clean / "Aus_a/notes.txt").touch()
        (clean / "Gus_a").mkdir()
        shutil.copy(clean / "Aus_a/0.png", clean / "poster.png")
        for name in ["Aus_a/notes.txt", "Gus_a", "poster.png"]:
            assert name in warnings_of(clean)

    def test_unreadable_photos_are_skipped_on_request(self, clean):
        (clean / "Aus_a/bad.jpg").touch()
        assert "Aus_a/bad.jpg" in warnings_of(clean, skip_unreadable=True)
        assert len(read_dataset(clean, skip_unreadable=True).photos) == 24
        (clean / "Aus_a/bad.jpg").unlink()

    @pytest.mark.parametrize(
        ("head", "row"),
        [
            ("path,species", "{name}/{n}.png,{name}"),
            ("\ufeffMy photos;\r\n;\r\nSpecies;File name", "{name} ;.\\{name}\\{n}.png\r"),
            ("Genus\tspecies\timage", "{genus}\t{epithet}\t{root}/{name}/{n}.png"),
        ],
    )
    def test_manifests(self, clean, twelve, head, row):
        rows = [
            row.format(name=name, genus=name[:3], epithet=name[4], n=n, root=clean)
            for name in twelve[::-1]
            for n in (1, 0)
        ]
        ids = [photo.id for photo in read_dataset(clean).photos]
        (clean / "list.csv").write_text("\n".join([head, *rows]), encoding="utf-8")
        assert [photo.id for photo in read_dataset(clean / "list.csv").photos] == ids
        (clean / "list.csv").rename(clean / "manifest.csv")
        shutil.copy(clean / "Aus_a/0.png", clean / "Aus_a/unlisted.png")


class TestWorkedExamples:
    def test_the_moths_are_pinned(self, shared):
        moths = read_dataset(shared / "data/eu_moths")
        assert (len(moths.photos), len(moths.species), moths.flip) == (685, 62, "horizontal")
        assert [len(moths.photos_of(split)) for split in moths.splits] == [319, 143, 223]
        assert moths.fingerprint == (
            "47fa0305a9fb32b2eae15414b2f37b046edac8c07f70a161531e3ed16ff9d67d"
        )

    def test_the_fingerprint_follows_photos_labels_split_and_tree(self, clean):
        seen = {read_dataset(clean).fingerprint, read_dataset(clean, split_seed=1).fingerprint}
        shutil.copy(clean / "Aus_a/0.png", clean / "Aus_a/1.png")
        seen.add(read_dataset(clean).fingerprint)
        (clean / "Aus_a/1.png").rename(clean / "Aus_b/9.png")
        seen.add(read_dataset(clean).fingerprint)
        edit(
            clean / "phylogeny.nwk",
            "((Aus_a,Aus_b),(Bus_a,Bus_b))",
            "(((Aus_a,Aus_b),Bus_a),Bus_b)",
        )
        seen.add(read_dataset(clean).fingerprint)
        assert len(seen) == 5

    def test_accents_match_however_they_are_stored(self, clean):
        (clean / "Aus_a").rename(clean / unicodedata.normalize("NFD", "Aus_é"))
        (clean / "phylogeny.nwk").write_bytes(
            (clean / "phylogeny.nwk").read_bytes().replace(b"Aus_a", "Aus_é".encode())
        )
        dataset = read_dataset(clean)
        assert "Aus_é" in dataset.species
        assert dataset.missing_from_tree == ()
        (clean / "manifest.csv").write_text("path,species\nAus_é/0.png,Aus é", encoding="utf-8")
        assert len(read_photos(clean).photos) == 1

    def test_a_species_missing_from_the_tree_is_trained_on_and_reported(self, clean):
        edit(clean / "phylogeny.nwk", "Cus_a", "Cuss_a")
        for seed in range(3):
            dataset = read_dataset(clean, split_seed=seed)
            assert dataset.missing_from_tree == ("Cus_a",)
            assert "Cus_a" in dataset.splits["train"]
        assert "Cus_a (did you mean Cuss_a?)" in warnings_of(clean)

    def test_a_genus_level_reference(self, shared, tmp_path, write_photos):
        tree = shared / "data/rove_tree_11/reference_phylogeny.nex"
        genera = read_tree(tree).taxa
        species = [f"{genus}_sp{n}" for at, genus in enumerate(genera) for n in range(at % 3 + 1)]
        write_photos(tmp_path, species)
        (tmp_path / "phylogeny.nex").symlink_to(tree)
        assert warnings_of(tmp_path) == ""
        dataset = read_dataset(tmp_path)
        matches = [
            match_reference(dataset.reference, names, protocol=STANDARD_1)
            for names in dataset.splits.values()
        ]
        assert [match.problem for match in matches] == [None] * 3
        assert sorted(leaf for match in matches for leaf in match.tree.taxa) == sorted(genera)

    def test_taxonomy_overrides_the_first_word(self, clean):
        (clean / "taxonomy.csv").write_text("Family;Genus;Species\nX;Zus;aus a\nX;NA;Aus_b\n")
        genera = read_photos(clean).genera
        assert (genera["Aus_a"], genera["Aus_b"]) == ("Zus", "Aus")
        assert "gives no genus for Aus_b" in warnings_of(clean)

    def test_a_missing_val_comes_from_train(self, clean, twelve):
        move_into(clean, "test", twelve[:4])
        move_into(clean, "train", twelve[4:])
        splits = read_dataset(clean).splits
        assert splits["test"] == tuple(twelve[:4])
        assert {splits["val"], splits["train"]} == {tuple(twelve[4:8]), tuple(twelve[8:])}

    def test_a_given_split_too_small_for_a_tree_is_kept(self, clean, twelve):
        parts = {"val": twelve[:2], "test": twelve[2:6], "train": twelve[6:]}
        rows = [f"{name}/0.png,{name},{split}" for split in parts for name in parts[split]]
        (clean / "manifest.csv").write_text("\n".join(["path,species,split", *rows]))
        assert read_dataset(clean).splits == {split: tuple(parts[split]) for split in parts}
        assert "The val split gets no tree score" in warnings_of(clean)

    def test_flip(self, clean):
        for split, species in read_dataset(clean).splits.items():
            move_into(clean, split, species)
        assert read_dataset(clean).flip == "horizontal"
        (clean / "phylogeny.nwk").rename(clean / "phylogeny.nh")
        assert read_dataset(clean).flip == "vertical"
        (clean / "dataset.yaml").write_text("Flip: None\nsimulated: True\n")
        assert (read_dataset(clean).flip, read_dataset(clean).simulated) == ("none", True)

    def test_doubtful_folders_are_reported(self, clean, twelve, write_photos):
        shutil.copy(clean / "Aus_a/0.png", clean / "Bus_a/copy.png")
        write_photos(clean, ["Gus/Gus_a", "Gus/Gus_b", "Hus_a"], count=1)
        (clean / "phylogeny.nwk").rename(clean / "my.tre")
        warnings = warnings_of(clean)
        for text in ["Aus_a/0.png = Bus_a/copy.png", "several: Gus", "scores: Hus_a", "my.tre"]:
            assert text in warnings
        assert "as one species, clean" in warnings_of(clean.parent)

    def test_photos_need_no_split_and_no_sound_tree(self, tmp_path, write_photos):
        write_photos(tmp_path, ["b", "A"])
        (tmp_path / "phylogeny.nwk").write_text("((")
        assert read_photos(tmp_path).species == ("A", "b")


class TestErrors:
    def test_every_fault_is_named_at_once(self, clean):
        whole = (clean / "Aus_a/0.png").read_bytes()
        for number in range(30):
            (clean / f"Bus_a/cut{number}.png").write_bytes(whole[:100])
        (clean / "Cus_a/gone.jpg").symlink_to("nowhere")
        (clean / "Gus_a").symlink_to("nowhere")
        (clean / "phylogeny.nwk").write_text("((a,b)")
        (clean / "dataset.yaml").write_text("flip: sideways")
        (clean / "taxonomy.csv").write_text("species,genus\nAus_a,Aus\nAus a,Zus")
        with pytest.raises(InputError) as caught:
            read_dataset(clean)
        cuts = [f"Bus_a/cut{number}.png" for number in range(30)]
        for text in [*cuts, "gone.jpg", "Gus_a is a link", "phylogeny.nwk", "sideways", "Aus, Zus"]:
            assert text in str(caught.value)

    @pytest.mark.parametrize(
        ("name", "text", "message"),
        [
            ("phylogeny.nwk", "((a,b),(c,d));", "No species is a leaf"),
            ("phylogeny.nwk", "((Aus_a,Aus_b),(Bus_a,Bus_b));", "4 species found in phylogeny"),
            ("dataset.yaml", "flips: both", "'flips' is no setting"),
            ("dataset.yaml", "flip: both\nflip: none", "set twice"),
            ("dataset.yaml", "format_version: 2", "upgrade"),
            ("dataset.yaml", "flip:vertical", "plain settings"),
            ("dataset.yaml", "- " * 2000, "not valid YAML"),
            ("manifest.csv", "path,kind\nAus_a/0.png,x", "no column named 'species'"),
            ("manifest.csv", "path,species\nNA,Aus_a", "line 2: the path is missing"),
            ("manifest.csv", "path,species\nAus_a/7.png,x", "7.png: there is no such file"),
            ("manifest.csv", "path,species\nAus_a/0.png,x\n./Aus_a/0.png,y", "line 3: an earlier"),
            ("manifest.csv", "path,species,split\nAus_a/0.png,x,dev", "the split is 'dev'"),
            ("manifest.csv", "path,species,split\nAus_a/0.png,Aus_a,test", "no training species"),
        ],
        ids=lambda value: value[:20],
    )
    def test_a_faulty_file(self, clean, name, text, message):
        (clean / name).write_text(text)
        with pytest.raises(InputError, match=message):
            read_dataset(clean)

    def test_a_species_in_two_splits(self, clean, twelve, write_photos):
        move_into(clean, "train", twelve)
        write_photos(clean, ["test/aus a"])
        with pytest.raises(InputError, match=r"Aus_a \(test, train\)"):
            read_dataset(clean)

    @pytest.mark.parametrize("read", [read_dataset, read_photos])
    @pytest.mark.parametrize(
        ("path", "message"),
        [("none", "does not exist"), ("Aus_a", "no labelled photos"), ("Aus_a/0.png", "neither")],
    )
    def test_not_a_dataset(self, clean, read, path, message):
        with pytest.raises(InputError, match=message):
            read(clean / path)
