"""Datasets made from a recipe, downloaded from a local server that has made-up repositories."""

import hashlib
import io
import lzma
import zipfile
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

from rovebench.data.catalogue import is_published, recipe_files
from rovebench.data.opening import read_photos
from rovebench.data.published import r_trees
from rovebench.data.published.gathering import checksum_of
from rovebench.data.published.patterns import FilePattern
from rovebench.data.published.r_trees import read_r_tree
from rovebench.data.published.recipes import read_recipe
from rovebench.errors import InputError
from rovebench.phylo.io.tree_files import format_newick
from rovebench.workflows.sweep.config_file import read_config

pytestmark = pytest.mark.usefixtures("mirror")

# In R: tree <- ape::read.tree(text = R_TREE); save(tree, file = "ape_tree.rda", compress = "xz")
R_FILE = Path(__file__).with_name("ape_tree.rda")
R_TREE = "((Aus_aa:1,(Aus_bb:0.25,Zus_zz:0.5):0.123456):2,(Bus_aa:3,Cus_old:4,Dus_aa:5):6);"
SPECIES = ["aus_aa", "aus_bb", "bus_aa", "cus_new", "dus_aa", "not_there"]


def picture(seed):
    """Noise, with a transparent left half."""
    pixels = np.random.default_rng(seed).integers(0, 256, (32, 64, 4), np.uint8)
    pixels[:, :32, 3], pixels[:, 32:, 3] = 0, 255
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def zipped(files, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        for name, content in {"README.md": b"Not chosen", **files}.items():
            archive.writestr(f"bugs-c0ffee/{name}", content)
    return file.getvalue()


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def as_sha256sum(files):
    lines = "".join(f"{sha256(files[name])}  {name}\n" for name in sorted(files))
    return f"sha256:{sha256(lines.encode())}"


class Makers:
    """A repository on the server, and the recipe for it."""

    def __init__(self, server, folder):
        self.server, self.file = server, folder / "Bugs.yaml"
        self.photos = {"url": "http://127.0.0.1/archive/c0ffee.zip?x=1", "most_megabytes": 1}
        self.photos["files"] = "images/{species}/*.png"
        self.tree = {"url": "http://127.0.0.1/tree.rda", "synonyms": {"Cus_new": "Cus_old"}}
        self.tree["checksum"] = f"sha256:{sha256(R_FILE.read_bytes())}"
        self.recipe = {"format_version": 1, "credit": "Ann [b]Lee", "licence": "None is stated."}
        self.recipe |= {"photos": self.photos, "tree": self.tree}
        server.files["tree.rda"] = R_FILE.read_bytes()
        names = [f"images/{name}/{number}.png" for name in SPECIES for number in (1, 2)]
        self.publish({name: picture(seed) for seed, name in enumerate(names)})

    def publish(self, files):
        self.files, self.photos["checksum"] = files, as_sha256sum(files)
        self.server.files["c0ffee.zip"] = zipped(files)

    def written(self):
        self.file.write_text(yaml.safe_dump(self.recipe))
        return self.file


@pytest.fixture
def makers(mirror, tmp_path):
    return Makers(mirror, tmp_path)


@pytest.fixture
def refusal(makers, cli, tmp_path):
    def fetch(*flags):
        outcome = cli("data", "fetch", makers.written(), *flags)
        assert outcome.code == 2
        assert not [path for path in tmp_path.glob("cache/published/*") if path.is_dir()]
        return " ".join(outcome.stderr.split())

    return fetch


def test_a_fetched_recipe_is_a_name_with_credit(makers, cli, mirror):
    makers.tree |= {"decimals": 2, "families": {"Aidae": ["Aus_aa", "Aus_bb"]}}
    makers.recipe |= {"shrink": {"longest_side": 32, "quality": 90}, "flip": "vertical"}
    outcome = cli("data", "fetch", makers.written())
    assert "bugs: 10 photos of 5 classes" in outcome.stdout
    assert "not in the tree: not_there" in outcome.stderr
    makers.file.unlink()
    dataset = read_photos("bugs")
    for text in (outcome.stdout, (dataset.root / "CREDIT.md").read_text()):
        assert "Credit: Ann [b]Lee\nLicence: None is stated." in text
    assert (dataset.name, dataset.flip) == ("bugs", "vertical")
    tree = "((Aus_aa:1,Aus_bb:0.37):2,(Bus_aa:3,Cus_new:4,Dus_aa:5):6);\n"
    assert (dataset.root / "phylogeny.nwk").read_text() == tree
    families = (dataset.root / "taxonomy.csv").read_text().split()[1:4]
    assert families == ["Aus_aa,Aus,Aidae", "Aus_bb,Aus,Aidae", "Bus_aa,Bus,"]
    with Image.open(dataset.root / "images/Cus_new/Cus_new_02.jpg") as photo:
        assert (photo.size, photo.getpixel((0, 8))) == ((32, 16), (255, 255, 255))
    assert cli("data", "fetch", "bugs", "--json").json["images"] == 10
    assert mirror.ranges == [0, 0]


def test_specimens_views_and_sexes_come_from_a_table(makers, cli):
    table = "id;Genre;sp;SEXE;lieu\nA1;Aus;aa;M;Guinée\nA2;Aus;aa;Ind;\nB1;Bus;aa;F;\n"
    stems = ["A1D", "A1V", "A2D", "B1V", "X9D"]
    files = {f"wings/{stem}.png": picture(seed) for seed, stem in enumerate(stems)}
    makers.publish(files | {"labels.csv": table.encode("latin-1"), "t/a.tre": R_TREE.encode()})
    makers.photos |= {"files": "wings/{specimen}{view}.png", "views": {"D": "up", "V": "down"}}
    labels = {"file": "labels.csv", "specimen": "id", "species": ["Genre", "sp"], "sex": "SEXE"}
    labels |= {"encoding": "latin-1", "sexes": {"Ind": "unknown"}}
    makers.recipe |= {"labels": labels, "tree": {"file": "t/a.tre"}}
    assert "no species in labels.csv: X9" in cli("data", "fetch", makers.written()).stderr
    root = read_photos("bugs").root
    assert (root / "manifest.csv").read_text().split() == [
        "file,species,sex,specimen,view",
        "up/Aus_aa/A1.png,Aus_aa,male,A1,up",
        "down/Aus_aa/A1.png,Aus_aa,male,A1,down",
        "up/Aus_aa/A2.png,Aus_aa,,A2,up",
        "down/Bus_aa/B1.png,Bus_aa,female,B1,down",
    ]
    assert (root / "down/Aus_aa/A1.png").read_bytes() == files["wings/A1V.png"]


def test_a_specimens_several_photos_all_stay(makers, cli):
    makers.publish({f"p/{s}/S{s}-{n}.png": picture([ord(s), n]) for s in "ab" for n in (1, 2)})
    makers.photos["files"] = "p/{species}/{specimen}-*.png"
    del makers.recipe["tree"]
    assert cli("data", "fetch", makers.written(), "--json").json["images"] == 4
    makers.photos["most_per_species"] = 1
    assert cli("data", "fetch", makers.written(), "--json").json["images"] == 2


@pytest.mark.parametrize("name", ["AusBb", "aus bb2 ", "Aus_bb 2 (1)", "Aus  bb copia"])
def test_a_binomial_is_the_first_two_words(name):
    labels = FilePattern("p/{binomial}*.png", {}).labels(Path(f"/any/p/{name}.png"))
    assert labels == {"species": "Aus_bb"}


def test_a_folder_of_recipes_gives_names_that_download_on_first_use(
    makers, cli, mirror, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("ROVEBENCH_DATASETS", str(makers.written().parent))
    (tmp_path / "moths.yaml").touch()
    (sweep := tmp_path / "cache/sweep.yaml").parent.mkdir()
    sweep.write_text("data: bugs\nout: runs\n")
    assert read_config(sweep, {}).data == ("bugs",)
    assert "moths.yaml is not used" in caplog.text
    mirror.faults += [None, "cut", 503, "cut"]
    outcome = cli("data", "check", "bugs", "--json")
    assert (outcome.json["images"], mirror.ranges) == (10, [0, 0, 1000, 1000, 2000])
    assert "Credit: Ann" in outcome.stderr
    makers.recipe["flip"] = "none"
    makers.written()
    assert "has changed since bugs was made" in cli("data", "check", "bugs").stderr


def test_a_later_run_resumes(makers, refusal, cli, mirror):
    mirror.faults += [None, "cut", 503, 503, 503]
    assert "goes on from the 1,000 bytes" in refusal()
    assert cli("data", "fetch", makers.file).code == 0
    assert mirror.ranges[5:] == [1000]


def test_the_same_files_in_any_wrapping_are_one_dataset(makers, cli, mirror, tmp_path):
    (archive := tmp_path / "saved.zip").write_bytes(zipped(makers.files, zipfile.ZIP_DEFLATED))
    zipfile.ZipFile(archive).extractall(tmp_path / "clone")
    copies = []
    for source in (archive, tmp_path / "clone"):
        assert cli("data", "fetch", makers.written(), "--from", source, "--from", R_FILE).code == 0
        copies.append(read_photos("bugs").photos)
    assert mirror.ranges == [0]  # the tree, which has another name here
    assert cli("data", "fetch", "bugs").code == 0
    assert copies == [read_photos("bugs").photos] * 2


@pytest.mark.parametrize(
    ("name", "served", "message"),
    [
        ("c0ffee.zip", lambda files: None, "404"),
        ("tree.rda", lambda files: None, "404"),
        ("tree.rda", lambda files: b"(a,b);", "not what was published: tree.checksum"),
        ("c0ffee.zip", lambda files: b"<html>Sign in</html>", "cannot be unpacked"),
        ("c0ffee.zip", lambda files: bytes(1_000_001), "over the limit of 1,000,000 bytes"),
        ("c0ffee.zip", lambda files: zipped(files | {"../../x": b""}), "leads out of its folder"),
        ("c0ffee.zip", lambda files: zipped({}), "Found no images/{species}/*.png"),
        ("c0ffee.zip", lambda files: zipped(files | {min(files): picture(99)}), "photos.checksum"),
        ("c0ffee.zip", lambda files: zipped(dict([*files.items()][1:])), "photos.checksum"),
    ],
)
def test_a_wrong_answer_installs_nothing_and_spoils_no_retry(
    makers, refusal, cli, mirror, name, served, message
):
    sound, mirror.files[name] = mirror.files[name], served(makers.files)
    assert message in refusal()
    mirror.files[name] = sound
    assert cli("data", "fetch", makers.file).code == 0


def test_a_missing_checksum_is_stated_and_costs_no_second_download(makers, refusal, cli, mirror):
    due = {"tree": makers.tree.pop("checksum"), "photos": makers.photos.pop("checksum")}
    for part, checksum in due.items():
        assert f"set it to {checksum}" in refusal()
        makers.recipe[part]["checksum"] = checksum
    assert cli("data", "fetch", makers.written()).code == 0
    assert mirror.ranges == [0, 0]


def test_other_jpegs_than_the_recipes_get_a_warning(makers, cli):
    makers.recipe["shrink"] = {"longest_side": 16, "quality": 50, "checksum": f"sha256:{'0' * 64}"}
    assert "fingerprint is its own" in cli("data", "fetch", makers.written()).stderr
    root = read_photos("bugs").root
    made = {file.relative_to(root).as_posix(): file.read_bytes() for file in root.rglob("*.jpg")}
    makers.recipe["shrink"]["checksum"] = as_sha256sum(made)
    assert "shrink.checksum" not in cli("data", "fetch", makers.written()).stderr


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("recipe", {"format_version": 2}, "Upgrade rovebench"),
        ("recipe", {"license": "MIT"}, "Bugs.yaml: license: no such setting"),
        ("photos", {"url": "file:///photos.zip"}, "must start with https://"),
        ("photos", {"url": "http://127.0.0.1/.."}, "must end in a file's name"),
        ("photos", {"most_megabytes": 10**6}, "photos.most_megabytes"),
        ("photos", {"files": "images/*/*.png"}, "must hold {species}"),
        ("photos", {"files": "{genus}/*.png"}, "cannot hold {genus}"),
        ("photos", {"files": "{species}/*a*a*"}, "has over 3"),
        ("photos", {"views": {"D": "../up"}}, "cannot be a label"),
        ("tree", {"file": "a.tre"}, "give either url"),
        ("tree", {"synonyms": {"Cus_new": "Cus_typo"}}, "Cus_typo is no leaf"),
        ("tree", {"synonyms": {"Aus_aa": "Zus_zz"}}, "Two leaves have one name"),
        ("tree", {"families": {"A": ["Aus_aa", "Zus_zz"]}}, "Zus_zz is none of the species"),
        ("tree", {"families": {"A": ["Aus_aa", "Aus_bb"], "B": ["Aus_aa", "Bus_aa"]}}, "overlaps"),
    ],
)
def test_a_faulty_recipe_is_explained(makers, refusal, part, change, message):
    getattr(makers, part).update(change)
    assert message in refusal()


@pytest.mark.parametrize("species", ["..", "=1+1"])
def test_a_label_is_no_path_and_no_formula(makers, refusal, species):
    makers.publish({f"p/x{species}.png": picture(0)})
    makers.photos["files"] = "p/x{species}.png"
    del makers.recipe["tree"]
    assert "cannot be a label" in refusal()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("credit: a\ncredit: b", "Line 2 repeats"),
        ("a: &a [x]\nb: [*a, *a]", "alias"),
        ("credit: !!python/object/apply:print [x]", "credit: Input should be a valid string"),
        ("", "is no recipe"),
    ],
)
def test_a_recipe_is_plain_data(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_recipe(tmp_path / "a.yaml")


def test_built_in_names_yield_to_a_folder_but_not_to_a_recipe(makers, cli, clean, monkeypatch):
    assert "data fetch" in cli("data", "check", makers.written()).stderr
    outcome = cli("data", "fetch", makers.file.rename(makers.file.with_stem("moths")))
    assert "cannot name a dataset" in outcome.stderr
    assert is_published("moths")
    monkeypatch.chdir(clean.rename(clean.with_name("moths")).parent)
    outcome = cli("data", "check", "moths", "--json")
    assert (outcome.json["images"], outcome.stderr) == (24, "")


def test_a_tree_that_r_saved(tmp_path, monkeypatch):
    assert format_newick(read_r_tree(R_FILE)) == R_TREE
    (tmp_path / "cut.rda").write_bytes(lzma.decompress(R_FILE.read_bytes())[:200])
    with pytest.raises(InputError, match=r"Cannot read a tree from cut\.rda"):
        read_r_tree(tmp_path / "cut.rda")
    monkeypatch.setattr(r_trees, "_MOST_BYTES", 100)
    with pytest.raises(InputError, match="over 100 bytes"):
        read_r_tree(R_FILE)


def test_built_in_recipes_are_whole():
    assert list(recipe_files()) == ["fishes", "moths", "swallowtails"]
    for recipe in map(read_recipe, recipe_files().values()):
        assert recipe.photos.checksum
        assert recipe.tree.file or recipe.tree.checksum
        assert recipe.licence.startswith("None is stated")


@pytest.mark.parametrize("folder", ["eu_moths", "fishes", "swallowtails"])
def test_built_in_recipes_expect_the_photos_that_were_prepared_apart(shared, folder):
    root = shared / "data" / folder
    found = checksum_of((file.relative_to(root).as_posix(), file) for file in root.rglob("*.jpg"))
    assert read_recipe(recipe_files()[folder.removeprefix("eu_")]).shrink.checksum == found
