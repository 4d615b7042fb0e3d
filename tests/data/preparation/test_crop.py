import numpy as np
import pytest
from PIL import Image

from rovebench.data.preparation.inselect import Box
from tests.data.preparation.trays import write_document

PIXELS = np.random.default_rng(0).integers(0, 256, (50, 100, 3), dtype=np.uint8)
RECT = [0.104, 0.2, 0.296, 0.4]


def box(name="Aus bus", **more):
    return {"fields": {"scientificName": name}, "rect": RECT, "rotation": 0, **more}


@pytest.fixture
def crop(cli, tmp_path):
    """Crop one tray with these boxes, from `trays` into `crops`."""
    (tmp_path / "trays").mkdir()
    Image.fromarray(PIXELS).save(tmp_path / "trays/tray.png")

    def run(items, *flags, **document):
        write_document(tmp_path / "trays/tray.inselect", items, **{"extension": ".png", **document})
        return cli(
            "data", "crop", tmp_path / "trays", "--out", tmp_path / "crops", "--json", *flags
        )

    return run


@pytest.mark.parametrize(
    ("rotation", "quarters"), [(0, 0), (90, -1), (180, 2), (270, 1), (-90, 1), (450, -1)]
)
def test_rotations_are_clockwise_and_lose_nothing(crop, tmp_path, rotation, quarters):
    assert crop([box(rotation=rotation)]).json["images"] == 1
    found = Image.open(tmp_path / "crops/images/Aus_bus/tray_001.png")
    assert np.array_equal(found, np.rot90(PIXELS[10:30, 10:40], quarters))


def test_an_eighth_of_a_turn_grows_the_frame(crop, tmp_path):
    crop([box(rotation=45)])
    assert min(Image.open(tmp_path / "crops/images/Aus_bus/tray_001.png").size) >= 50 / 2**0.5


def test_boxes_are_on_the_upright_photo(crop, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PIXELS)).save(tmp_path / "trays/tray.png", exif=exif)
    crop([box(rect=[-0.1, 0.8, 0.3, 0.5])], extension=".PNG")
    assert np.array_equal(
        Image.open(tmp_path / "crops/images/Aus_bus/tray_001.png"), PIXELS[40:, :20]
    )


def test_version_1_has_other_fields_and_no_rotation(crop, tmp_path, rows_of):
    fields = {"Taxonomic group": "Aus bus", "Specimen number": 17, "Note": "=1+1", "Empty": ""}
    crop([{"fields": fields, "rect": RECT}], version=1)
    (row,) = rows_of(tmp_path / "crops/preparation/specimens.csv")
    assert (row["path"], row["catalogNumber"]) == ("images/Aus_bus/tray_001.png", "17")
    assert row["Note"] == "'=1+1"


@pytest.mark.parametrize(
    ("fields", "species"),
    [
        ({"Scientific Name": "Aus  bus"}, "Aus bus"),
        ({"scientificName": "Aus bus (Linnaeus, 1758)"}, "Aus bus"),
        ({"scientificName": "Aus bus cus de Geer, 1774"}, "Aus bus cus"),
        ({"scientificName": "Aus bus L.", "scientificNameAuthorship": "L."}, "Aus bus"),
        ({"scientificName": "Aus sp. A"}, "Aus sp. A"),
        ({"genus": "Aus", "specificEpithet": "bus"}, "Aus bus"),
        ({"Genus": "Aus", "Species": "bus"}, "Aus bus"),
        ({"Genus": "Aus", "Species": "Aus bus"}, "Aus bus"),
        ({"Genus": "Aus"}, ""),
        ({"genus": "Aus", "specificEpithet": "?"}, ""),
        ({"genus": "Aus", "species": "Bus"}, "Aus bus"),
        ({"genus": "Aus", "species": "A. bus"}, "Aus bus"),
        ({"genus": "Aus", "species": "aus_bus"}, "aus_bus"),
        ({"genus": "Aus", "species": "aus"}, "Aus aus"),
        ({"genus": "Aus", "species": "sp. A"}, "Aus sp. A"),
        ({"genus": "Aus", "species": "c-nigrum"}, "Aus c-nigrum"),
        ({"genus": "Aus", "species": "bus (Gravenhorst, 1802)"}, "Aus bus"),
        ({"genus": "Aus", "species": "Bus de Geer, 1774"}, "Aus bus"),
        ({"genus": "Aus", "species": "Cus bus"}, "Cus bus"),
        ({"genus": "Aus", "specificEpithet": "c-nigrum"}, "Aus c-nigrum"),
        ({"genus": "Aus", "taxon": "Ainae"}, "Ainae"),
    ],
)
def test_labels_as_curators_type_them(fields, species):
    assert Box(RECT, 0, fields).species(None) == species


def test_every_box_gets_a_folder_inside_the_output(crop, tmp_path, files_in):
    outcome = crop([box("aus_bus"), box("Aus bus"), box("../../Cus?"), {"rect": RECT}])
    assert sorted(files_in(tmp_path / "crops")) == [
        "images/-.-..-Cus-/tray_003.png",
        "images/Aus_bus/tray_001.png",
        "images/Aus_bus/tray_002.png",
        "unlabelled/tray_004.png",
    ]
    assert (outcome.json["species"], outcome.json["unlabelled"]) == (2, 1)
    assert "tray.inselect box 4" in outcome.stderr


def test_a_relabelled_box_leaves_no_old_crop(crop, tmp_path):
    crop([box("Aus bus"), box("Aus cus")])
    crop([box("Aus dus")])
    assert [path.name for path in (tmp_path / "crops/images").rglob("*")] == [
        "Aus_dus",
        "tray_001.png",
    ]


@pytest.mark.parametrize(
    ("items", "flags", "document", "cause"),
    [
        ([box()], [], {"version": 3}, "version 1 or 2"),
        ([box()], [], {"extension": ".tif"}, "put tray.tif beside it"),
        ([box()], ["--label-field", "name"], {}, "have the fields scientificName"),
        ([box(), box(rect=[0, 0, 1])], [], {}, "box 2: rect"),
        ([box(rect=[10, 10, 30, 20])], [], {}, "in shares of"),
        ([box(rect=[1.2, 0, 0.1, 0.1])], [], {}, "box 1: it holds no pixel"),
        ([box(rotation=float("nan"))], [], {}, "box 1: rotation"),
        ([box("Aus a/b"), box("Aus a:b")], [], {}, "would share a folder"),
        ([], [], {}, "without boxes"),
    ],
)
def test_faults_are_named(crop, items, flags, document, cause):
    outcome = crop(items, *flags, **document)
    assert outcome.code == 2
    assert cause in outcome.stderr


def test_unboxed_trays_and_deleted_crops_are_named(crop, tmp_path):
    for name in ("tray_thumbnail.jpg", "forgotten.png"):
        Image.fromarray(PIXELS).save(tmp_path / "trays" / name)
    assert "are left out: forgotten.png. Box" in crop([box()]).stderr
    (tmp_path / "crops/images/Aus_bus/tray_001.png").unlink()
    assert "made again: images/Aus_bus/tray_001.png" in crop([box()]).stderr


def test_a_mask_never_passes_to_the_box_that_takes_its_number(crop, cli, tmp_path):
    def segment(out, *flags):
        return cli("data", "segment", tmp_path / "crops", "--out", tmp_path / out, "--json", *flags)

    boxes = [box(rect=[left, 0.2, 0.3, 0.4]) for left in (0, 0.3, 0.6)]
    crop(boxes)
    segment("first", "--background", "white")
    crop([boxes[0], boxes[2]])
    table = tmp_path / "accepted.csv"
    table.write_text(
        "path,accepted\n" + "".join(f"images/Aus_bus/tray_00{n}.png,y\n" for n in "12")
    )
    for flags in ([], ["--accepted", table]):
        outcome = segment("next", "--masks", tmp_path / "first/masks", *flags)
        assert outcome.json["given"] == 1
        assert "not used: images/Aus_bus/tray_002.png." in outcome.stderr
