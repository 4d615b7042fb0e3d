"""Manifests as collections write them."""

import shutil
from pathlib import Path

import pytest

from rovebench.data.opening import read_dataset, read_photos
from rovebench.data.preparation.sheets import write_csv
from rovebench.data.problems import Problems
from rovebench.data.reading.manifest import manifest_rows, read_manifest
from rovebench.data.reading.survey import survey_dataset
from rovebench.errors import InputError

INPUTS = Path(__file__).parents[1] / "inputs"
FOUR = ["Aus albus", "Aus niger", "Bus albus", "Bus niger"]


@pytest.fixture
def listed(tmp_path):
    """Read a manifest's lines, with `@` in each for the path of another photo."""
    shutil.copytree(INPUTS / "photos", tmp_path, dirs_exist_ok=True)

    def read(header, *rows):
        lines = [row.replace("@", f"{number}.png") for number, row in enumerate(rows, 1)]
        (tmp_path / "manifest.csv").write_text("\n".join([header, *lines]), encoding="utf-8")
        return read_photos(tmp_path)

    return read


def by_id(photos):
    return sorted(photos.photos, key=lambda photo: photo.id)


@pytest.mark.parametrize(
    "name",
    [
        "bare_epithets.csv",
        "authors.csv",
        "darwin_core.csv",
        "stray_quotes.tsv",
        "quoted_start.tsv",
        "windows_1252.csv",
        "manifest.xlsx",
    ],
)
def test_ordinary_manifests(name):
    photos = read_photos(INPUTS / name).photos
    assert [(photo.id, " ".join(photo.species.split())) for photo in photos] == [
        (f"photos/{number + 1}.png", FOUR[number // 2]) for number in range(8)
    ]


class TestSpecimens:
    def test_an_occurrence_has_several_photos(self, cli):
        photos = read_photos(INPUTS / "darwin_core.csv").photos
        assert [photo.specimen for photo in photos] == [f"X{at // 2}" for at in range(8)]
        result = cli("data", "check", INPUTS / "darwin_core.csv", "--json").json
        assert (result["images"], result["specimens"], result["undetermined"]) == (8, 4, 0)

    def test_views_sexes_and_other_columns(self, listed, cli, tmp_path):
        photos = listed(
            "path,species,dwc:catalogNumber,ac:subjectOrientation,Sex,Life stage",
            *("@,Aus a,1,Dorsal,M,adult", "@,Aus a,1,ventral,\u2642,", "@,Aus a,2,NA,f.,larva"),
            *("@,Aus a,,,Female,", "@,Aus a,?,,unknown,", "@,Aus a,3,,Worker,"),
        ).photos
        assert [photo.specimen for photo in photos] == ["1", "1", "2", "", "", "3"]
        assert [photo.view for photo in photos] == ["dorsal", "ventral", "", "", "", ""]
        sexes = [photo.columns["sex"] for photo in photos]
        assert sexes == ["male", "male", "female", "female", "", "worker"]
        assert photos[2].columns["lifestage"] == "larva"
        result = cli("data", "check", tmp_path, "--json").json
        assert (result["specimens"], result["views"]) == (5, {"dorsal": 1, "ventral": 1})
        assert result["unused_columns"] == ["Life stage"]
        assert "Life stage" in cli("data", "check", tmp_path).stdout

    def test_a_list_of_views_goes_with_a_list_of_photos(self, listed):
        photos = listed("associatedMedia,species,view", "1.png; 2.png,Aus a,left|right", ",Aus a,")
        assert [(p.id, p.view) for p in photos.photos] == [("1.png", "left"), ("2.png", "right")]

    def test_a_drawers_shorthand(self, listed):
        photos = listed(
            *("Photo,Drawer 4\nfile,species,Catalog No.,view", '"1.png\n2.png",Aus a,7,D|V'),
            "3.png,Aus a,s.n.,dorsal",
        ).photos
        facts = [(photo.specimen, photo.view) for photo in photos]
        assert facts == [("7", "dorsal"), ("7", "ventral"), ("", "dorsal")]

    def test_institutions_share_numbers(self, listed):
        photos = listed(
            "path,species,catalogNumber,institutionCode",
            *("@,Aus a,1,NHM", "@,Aus a,1,NHM", "@,Aus a,1,MNHN", "@,Aus a,2,MNHN"),
        )
        assert [photo.specimen for photo in photos.photos] == ["NHM:1", "NHM:1", "MNHN:1", "2"]

    def test_one_specimen_under_two_species(self, listed, caplog):
        photos = listed("path,species,specimen", "@,Aus a,7", "@,aus_a,7", "@,Aus b,7")
        assert [photo.specimen for photo in photos.photos] == ["Aus a:7", "Aus a:7", "Aus b:7"]
        assert "one specimen under several species: 7 (Aus a, Aus b)" in caplog.text

    def test_a_copy_of_the_manifest_keeps_them(self, listed, tmp_path):
        listed(
            "file,taxon,catalogNumber,view,gender,latitude", "@,Aus a,1,top,M,-3.5", "@,,2,top,F,4"
        )
        entries = read_manifest(tmp_path / "manifest.csv", tmp_path, Problems())
        header, *rows = manifest_rows(entries)
        write_csv(tmp_path / "copy.csv", header, rows)
        copied = read_manifest(tmp_path / "copy.csv", tmp_path, Problems())
        assert copied == entries
        assert [(e.columns["sex"], e.columns["latitude"]) for e in copied] == [
            ("male", "-3.5"),
            ("female", "4"),
        ]


class TestUndetermined:
    def test_they_are_kept_apart_and_named(self, cli):
        photos = read_photos(INPUTS / "undetermined.csv")
        assert photos.species == ("Aus albus", "Aus niger")
        assert [photo.species for photo in photos.undetermined] == ["indet."] * 2 + ["Aus sp."] * 2
        result = cli("data", "check", INPUTS / "undetermined.csv", "--json").json
        assert (result["images"], result["species"], result["undetermined"]) == (8, 2, 4)
        assert any("photos/7.png (Aus sp.)" in problem for problem in result["problems"])

    def test_they_change_neither_split_nor_fingerprint(self, clean, write_photos):
        before = read_dataset(clean)
        after = read_dataset(write_photos(clean, ["indet", "Aus_sp"]))
        assert (after.fingerprint, len(after.undetermined)) == (before.fingerprint, 4)

    @pytest.mark.parametrize(
        ("column", "of_species", "of_genus"),
        [("taxonRank", "SPECIES", "GENUS"), ("taxon_species_name", "Aus albus", "")],
    )
    def test_a_row_named_to_its_genus(self, listed, column, of_species, of_genus):
        header = f"path,scientific_name,{column}"
        photos = listed(header, f"@,Aus albus,{of_species}", f"@,Aus,{of_genus}", "@,,")
        assert [photo.species for photo in photos.undetermined] == ["Aus sp.", ""]

    def test_a_collection_of_genera_keeps_its_classes(self, listed, caplog):
        assert listed("path,species", "@,Aus sp.", "@,Bus sp.").species == ("Aus sp.", "Bus sp.")
        assert "these names stand for species" in caplog.text
        with pytest.raises(InputError, match="has a species"):
            listed("path,species", "@,")


class TestNames:
    @pytest.mark.parametrize(
        ("header", "rows", "names"),
        [
            ("genus,specificEpithet,infraspecificEpithet", "Aus,a,b|Aus,a,", "Aus a b|Aus a"),
            ("Genus,Species", "Aus,Albus|Bus,Albus", "Aus Albus|Bus Albus"),
            ("genus,species", "Aus,a|Aus,b|Aus,c|Aus,sp. 1", "Aus a|Aus b|Aus c|Aus sp. 1"),
            ("genus,species", "Aus,albus L.|Bus,albus L.", "Aus albus L.|Bus albus L."),
            ("genus,species", "Aus,a|Aus,cf. a|Aus,sp. 1", "Aus a|Aus cf. a|Aus sp. 1"),
            ("species,scientificName", "a,Aus a|a,Bus a", "Aus a|Bus a"),
            ("scientificName", "Aus bus|Aus bus Roth|Aus bus (Roth)", "Aus bus|Aus bus|Aus bus"),
            ("scientificName", *["Aus bus|Aus bus Peru|Aus bus Chile"] * 2),
            ("genus,species", "Larus,herring gull|Pica,Magpie", "herring gull|Magpie"),
        ],
    )
    def test_genus_and_epithet_are_joined(self, listed, header, rows, names):
        photos = listed(f"path,{header}", *(f"@,{row}" for row in rows.split("|")))
        assert [photo.species for photo in by_id(photos)] == names.split("|")

    def test_names_that_may_be_one_are_kept_apart_and_named(self, listed, caplog):
        photos = listed("path,species", "@,Aus albus", "@,Aus albus.", "@,Aus albus Roth")
        assert len(photos.species) == 3
        assert "different species: Aus albus / Aus albus Roth / Aus albus." in caplog.text

    @pytest.mark.parametrize("column", ["subspecies", "identificationQualifier"])
    def test_a_part_of_the_name_in_another_column_is_named(self, listed, caplog, column):
        listed(f"path,species,{column}", "@,Aus a,x", "@,Aus a,", "@,Aus b,x")
        assert f"differ in {column.lower()} are one species: Aus a." in caplog.text

    def test_a_genus_among_species_is_named(self, listed, caplog):
        listed("path,species", "@,Aus albus", "@,Aus", "@,Aidae", "@,Magpie")
        assert "taken as species: Aidae, Aus." in caplog.text

    def test_typing_makes_no_other_specimen_or_view(self, listed):
        rows = ["@,Aus a,X 1,dorsal", "@,Aus a,X\u00a0\uff11,Dorsal.", "```"]
        photos = listed("```csv\npath,species,specimen,view", *rows).photos
        assert [(photo.specimen, photo.view) for photo in photos] == [("X 1", "dorsal")] * 2

    def test_epithets_without_a_known_genus_column(self, listed, caplog):
        listed("path,Genus (valid),species", "@,Aus,albus", "@,Bus,albus")
        assert "If 'Genus (valid)' holds their genera" in caplog.text

    def test_authors_in_the_folders_and_ids_in_the_tree(self, tmp_path, write_photos):
        names = [f"{genus}us {epithet}" for genus in "ABCDEF" for epithet in ("albus", "niger")]
        write_photos(tmp_path, [f"{name} {['L.', 'Roth'][name < 'D']}" for name in names])
        a, b, c, d, e, f = (
            f"({names[at]}_ott{at},{names[at + 1]}_ott9{at})".replace(" ", "_")
            for at in range(0, 12, 2)
        )
        (tmp_path / "phylogeny.nwk").write_text(f"(({a},{b}),(({c},{d}),({e},{f})));")
        survey = survey_dataset(tmp_path)
        assert (survey.dataset.missing_from_tree, survey.problems.warnings) == ((), [])


def test_one_training_species_is_a_problem(clean, twelve):
    splits = ["train"] + ["val"] * 5 + ["test"] * 6
    rows = [f"{name}/0.png,{name},{split}" for name, split in zip(twelve, splits, strict=True)]
    (clean / "manifest.csv").write_text("\n".join(["path,species,split", *rows]))
    assert "train split has one species, Aus_a" in "".join(survey_dataset(clean).problems.warnings)


def test_the_swallowtails_are_pinned(shared):
    dataset = read_dataset(shared / "data/swallowtails")
    assert len({photo.specimen for photo in dataset.photos}) == 1302
    assert dataset.fingerprint == "d92f9d6aaf1508da70699c68ac90e4d93283e13c1c06e680f26e225c17b6ded0"


def test_tables_beside_the_photos_are_used_or_named(clean):
    (clean / "taxonomy.numbers").touch()
    (clean / "manifest.txt").write_text("d41d8cd9  Aus_a/0.png")
    warnings = "".join(survey_dataset(clean).problems.warnings)
    assert "taxonomy.numbers is not used" in warnings
    assert "manifest.txt is not used" in warnings
    (clean / "manifest.txt").write_text("path\tspecies\r\nAus_a/0.png\tZus z", encoding="utf-16")
    assert read_photos(clean).species == ("Zus z",)


@pytest.mark.parametrize("title", ["{}_name", "taxon_{}_name"])
def test_the_ranks_of_bold_and_inaturalist(clean, twelve, title):
    header = ",".join(map(title.format, ["family", "genus", "species"]))
    rows = [f"F{at // 4},{name[:3]},{name}" for at, name in enumerate(twelve)]
    (clean / "taxonomy.csv").write_text("\n".join([header, *rows]))
    (clean / "dataset.yaml").write_text(
        "split:\n\u00a0\u00a0val:\u00a0F0\u00a0\n\u00a0\u00a0test: F2", encoding="utf-8"
    )
    splits = read_dataset(clean).splits
    assert (splits["val"], splits["test"]) == (tuple(twelve[:4]), tuple(twelve[8:]))


def test_an_altered_heic_photo_is_saved_as_jpeg(cli, tmp_path):
    shutil.copy(INPUTS / "phone.HEIC", tmp_path)
    (tmp_path / "manifest.csv").write_text("path,species,specimen\nphone.HEIC,Aus a,7")
    for step, flags in [("orient", []), ("segment", ["--background", "white"])]:
        assert cli("data", step, tmp_path, "--out", tmp_path / step, *flags).code == 0
        (photo,) = read_photos(tmp_path / step).photos
        assert (photo.id, photo.specimen) == ("phone.jpg", "7")
        assert (tmp_path / step / photo.id).read_bytes().startswith(b"\xff\xd8")


def test_a_manifest_with_ranks_is_its_own_taxonomy(clean, twelve, cli):
    rows = [f"{name}/0.png,{name},F{at // 4},x" for at, name in enumerate(twelve)]
    (clean / "manifest.csv").write_text("\n".join(["image,species_name,family_name,note", *rows]))
    (clean / "dataset.yaml").write_text("split: {val: F0, test: F2}")
    result = cli("data", "check", clean, "--json").json
    assert (result["splits"]["test"], result["unused_columns"]) == (twelve[8:], ["note"])


def test_names_with_authors_keep_the_fingerprint_of_release_1(tmp_path, write_photos):
    names = [f"{genus}us albus {end}" for genus in "ABCDEF" for end in ("L.", "ater (Say, 1823)")]
    assert read_dataset(write_photos(tmp_path, names)).fingerprint == (
        "bb71a12c82b11905d53307e15f8d52e59af59833e275a2ff1dda7026f39ab624"
    )
