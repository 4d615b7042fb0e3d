"""Names that release 1 kept apart. Every fingerprint here was computed by release 1."""

import csv

import numpy as np
import pytest

from rovebench.data.opening import read_dataset, read_photos
from rovebench.data.problems import Problems
from rovebench.data.reading.manifest import read_manifest
from rovebench.data.rows import embeddings_of
from rovebench.embeddings import Embeddings, read_embeddings, write_embeddings
from rovebench.names import match_names, species_keys, undetermined_among
from rovebench.phylo.io.records import TreeRecord
from rovebench.phylo.reference import match_reference
from rovebench.protocols import STANDARD_1
from rovebench.scores.evaluation import evaluate
from rovebench.traits.tips import Tips

LATIN = [f"{genus}us {epithet}" for genus in "ABCDEF" for epithet in ("albus", "niger")]
PLAIN = {
    "places": [*LATIN, "Aus albus N. Peru", "Aus albus S. Peru", "Bus albus N. Peru"],
    "cars": [*LATIN, "Ford mustang Coupe 2012", "Ford mustang Convertible 2012"],
    "classes": [*"abcdefghijkl", "unknown", "none", "high spec", "Invasive species"],
}
DOUBTFUL = [*LATIN[:-1], "Aus sp.", "Bus albus L.", "Fus niger Say, 1823", "Gus", "indet."]
TREE = "((({},{}),({},{})),((({},{}),({},{})),(({},{}),({},{}))),'Aus sp.');".format(*LATIN)
FINGERPRINTS = {
    "places": "1f6ab0014c37e727",
    "cars": "4e39781b9e16956c",
    "classes": "4157a92113cea73b",
    "folders": "72402eb9c173bfa2",
    "manifest": "64cc31f21146e3aa",
}


def write_doubtful(root, write_photos, layout):
    write_photos(root, DOUBTFUL, count=3)
    (root / "phylogeny.nwk").write_text(TREE)
    if layout == "manifest":
        named = {"Aus niger": "Aus albus Roth"}
        rows = [
            (f"{name}/{n}.png", named.get(name, name), "genus" if name == "Gus" else "species")
            for name in DOUBTFUL
            for n in range(3)
        ]
        with (root / "manifest.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("path", "scientificName", "taxonRank"), *rows])
    return root


@pytest.mark.parametrize("kind", PLAIN)
def test_classes_that_only_look_doubtful_keep_their_fingerprint(tmp_path, write_photos, kind):
    dataset = read_dataset(write_photos(tmp_path, PLAIN[kind]))
    assert sorted(dataset.species) == sorted(PLAIN[kind])
    assert dataset.fingerprint[:16] == FINGERPRINTS[kind]


@pytest.mark.parametrize("layout", ["folders", "manifest"])
def test_one_setting_keeps_every_name(tmp_path, write_photos, caplog, layout):
    root = write_doubtful(tmp_path / "set", write_photos, layout)
    assert len(read_photos(root).species) == {"folders": 13, "manifest": 11}[layout]
    advice = [line for line in caplog.messages if "`names: as-written`" in line]
    assert any("Undetermined" in line for line in advice)
    assert any("Bus albus = Bus albus L." in line for line in advice)

    (root / "dataset.yaml").write_text("names: as-written")
    dataset = read_dataset(root)
    assert dataset.fingerprint[:16] == FINGERPRINTS[layout]
    if layout == "manifest":  # as it is read for an upload
        entries = read_manifest(root / "manifest.csv", root, Problems())
        assert {entry.species for entry in entries} == set(dataset.species)

    sent = TreeRecord.model_validate_json(TreeRecord.of(dataset.reference).model_dump_json())
    match = match_reference(sent.tree(), ["Bus albus L.", "Aus sp."], protocol=STANDARD_1)
    assert match.left_out == ("Bus albus L.",)

    apart = np.eye(16).repeat(3, axis=0)
    write_embeddings(embeddings_of(dataset.photos, apart), tmp_path / "e.npz")
    embeddings = read_embeddings(tmp_path / "e.npz")
    assert tuple(Tips.of(embeddings).species) == dataset.species
    result = evaluate(embeddings, None, protocol=STANDARD_1)
    assert (result.undetermined, result.scores["nmi"]) == ((), pytest.approx(1))


def test_labels_that_nobody_has_settled_lose_their_authors():
    labels = ("Aus bus", "Aus bus L.", "Aus cus N. Peru", "Aus cus S. Peru")
    assert list(Tips.of(Embeddings(np.eye(4), labels)).species) == [labels[0], *labels[2:]]


@pytest.mark.parametrize(
    ("one", "other", "in_a_manifest", "as_folders"),
    [
        ("L.", "(Linnaeus, 1758)", True, True),
        ("Linné, 1758", "Linnaeus 1758", True, True),
        ("Hbn.", "(Hübner, [1813])", True, True),
        ("J. E. Smith, 1797", "Smith, 1797", True, True),
        ("Denis & Schiff.", "Denis et Schiffermüller, 1775", True, True),
        ("", "Say, 1823", True, True),
        ("ott12", "L.", True, True),
        ("", "Mill.", True, False),
        ("", "Coupe 2012", True, False),
        ("N. Peru", "S. Peru", False, False),
        ("N. Peru", "NE. Peru", False, False),
        ("Coupe 2012", "Coupe 2007", False, False),
        ("Coupe 2012", "Shelby Coupe 2012", False, False),
        ("Peru, 2004", "Chile, 2004", False, False),
        ("L.", "R.", False, False),
        ("L.", "Mill.", False, False),
        ("ott1", "ott2", False, False),
    ],
)
def test_two_endings_must_be_one_authorship(one, other, in_a_manifest, as_folders):
    names = [f"Aus albus {one}".strip(), f"Aus albus {other}"]
    for made_apart, is_one in [(False, in_a_manifest), (True, as_folders)]:
        assert len({*species_keys(names, made_apart=made_apart).values()}) == 2 - is_one
    assert bool(match_names(names[:1], names[1:])) == in_a_manifest


def test_everyday_words_are_doubts_only_among_latin_names():
    doubts = {"unknown", "Aus species", "Aidae spec", "Zus spec.", "indet."}
    assert undetermined_among({*LATIN, *doubts, "none", "high spec", "Rare species"}) == doubts
    assert undetermined_among({"cat", "dog", "unknown", "NA", "indet."}) == {"indet."}
