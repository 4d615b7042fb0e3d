import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from rovebench.data.images import load_photo
from rovebench.data.masks import load_mask, save_mask
from rovebench.data.opening import read_photos
from rovebench.data.preparation.orienting import principal_axis
from tests.data.preparation.trays import long_axis


def pose(path):
    """Return a drawn beetle's tilt, the side that its head is on, and its area."""
    pixels = np.asarray(load_photo(path), dtype=int)
    body, head = pixels[..., 1] < 128, pixels[..., 0] - pixels[..., 1] > 120
    side = "left" if np.nonzero(head)[1].mean() < np.nonzero(body)[1].mean() else "right"
    return abs((long_axis(body)[0] + 90) % 180 - 90), side, body.sum()


@pytest.fixture
def orient(cli, tmp_path):
    return lambda *flags: cli("data", "orient", tmp_path / "in", "--out", tmp_path / "out", *flags)


@given(st.floats(-89, 89), st.floats(1.5, 6))
def test_the_axis_of_an_ellipse(angle, elongation):
    y, x = np.mgrid[-100:101, -110:111]
    along = (x + 1j * y) * np.exp(-1j * np.radians(angle))
    found = principal_axis(np.hypot(along.real, elongation * along.imag) < 95)
    assert found[0] == pytest.approx(angle, abs=0.3)
    assert found[1] == pytest.approx(elongation, rel=0.02)


def test_a_plain_folder_keeps_its_paths_and_formats(orient, tmp_path, draw_beetle, files_in):
    names = ["loose.JPG", "a/1.png", "a/1.tif", "a/deep/er/2.webp", "b/3.bmp"]
    for number, name in enumerate(names):
        draw_beetle(tmp_path / "in" / name, 20 + 70 * number)
    originals = files_in(tmp_path / "in")
    assert orient("--json").json["images"] == 5
    assert files_in(tmp_path / "in") == originals
    assert sorted(files_in(tmp_path / "out")) == sorted([*names, "dataset.yaml"])
    for name in names:
        before, after = tmp_path / "in" / name, tmp_path / "out" / name
        assert pose(after)[0] < 1
        assert pose(after)[2] == pytest.approx(pose(before)[2], rel=0.02)
        assert Image.open(after).format == Image.open(before).format
        assert load_photo(after).getpixel((0, 0)) == pytest.approx((220, 215, 200), abs=2)


@pytest.mark.parametrize("flags", [[], ["--background", "white"]])
def test_a_specimen_from_corner_to_corner_stays_whole(orient, tmp_path, flags):
    y, x = np.mgrid[:100, :100]
    mask = abs(x - y) < 10
    (tmp_path / "in").mkdir()
    Image.fromarray(np.where(mask, 20, 200).astype(np.uint8)).save(tmp_path / "in/1.png")
    save_mask(mask, tmp_path / "in/masks/1.png")
    orient(*flags)
    photo = load_photo(tmp_path / "out/1.png")
    dark = np.asarray(photo)[..., 0] < 110 + 27 * bool(flags)
    turned_mask = load_mask(tmp_path / "out/masks/1.png", photo.size)
    assert dark.sum() == pytest.approx(mask.sum(), rel=0.04)
    assert dark.any(axis=0).sum() >= 139
    assert (dark ^ turned_mask).sum() < 0.02 * mask.sum()
    assert photo.getpixel((0, 0)) == ((255,) * 3 if flags else (200,) * 3)


@pytest.mark.parametrize(
    ("head", "heading"), [("right", 0), ("down", 90), ("left", 180), ("up", 270)]
)
def test_heads_end_on_the_left(orient, tmp_path, draw_beetle, head, heading):
    for off in (-75, 0, 75):
        draw_beetle(tmp_path / f"in/{off}.png", heading + off)
    orient("--head", head)
    assert [pose(path)[1] for path in (tmp_path / "out").glob("*.png")] == ["left"] * 3


@pytest.mark.parametrize(
    ("heading", "side"), [(0, "right"), (90, "right"), (180, "left"), (270, "left")]
)
def test_specimens_that_face_one_side_end_alike(orient, tmp_path, draw_beetle, heading, side):
    for off in (-40, 0, 40):
        draw_beetle(tmp_path / f"in/{off}.png", heading + off)
    orient()
    assert [pose(path)[1] for path in (tmp_path / "out").glob("*.png")] == [side] * 3


def test_a_table_of_coarse_rotations_settles_head_from_tail(orient, tmp_path, draw_beetle):
    table = "Headings\n\nFile;Rotation\n"
    for heading in range(15, 360, 45):
        draw_beetle(tmp_path / f"in/a/{heading}.png", heading)
        table += f"A\\{heading}.png;{285 - heading},0°\n"
    (tmp_path / "turns.csv").write_text(table)
    orient("--rotations", tmp_path / "turns.csv", "--head", "up")
    poses = [pose(path) for path in (tmp_path / "out/a").iterdir()]
    assert [(tilt < 1, side) for tilt, side, _ in poses] == [(True, "left")] * 8

    for row, cause in [("a/15.png,NE", "line 2: the rotation is 'NE'"), ("b.png,0", "not there")]:
        (tmp_path / "turns.csv").write_text(f"path,rotation\n{row}")
        assert cause in orient("--rotations", tmp_path / "turns.csv").stderr


def test_doubts_are_reported(orient, tmp_path, draw_beetle, rows_of):
    draw_beetle(tmp_path / "in/fine.png", 270)
    draw_beetle(tmp_path / "in/sideways.png", 3)
    square = Image.new("RGB", (60, 60), "white")
    square.save(tmp_path / "in/blank.png")
    square.resize((1, 1)).save(tmp_path / "in/dot.png")
    square.paste("black", (15, 15, 45, 45))
    square.save(tmp_path / "in/square.png")
    assert "No specimen was found in blank.png, dot.png" in orient("--head", "up").stderr
    assert [row["reason"] for row in rows_of(tmp_path / "out/preparation/turns.csv")] == [
        *("nothing found", "nothing found", "head or tail unclear", "no long axis", "")
    ]


def test_a_manifest_and_the_properties_are_carried(cli, tmp_path, draw_beetle):
    draw_beetle(tmp_path / "elsewhere/1.png", 30)
    draw_beetle(tmp_path / "in/2.png", 60)
    (tmp_path / "in/list.csv").write_text(
        f"file,species,genus\n../elsewhere/1.png,Aus a,Xus\n{tmp_path}/in/2.png,Bus b,Xus\n"
    )
    (tmp_path / "in/dataset.yaml").write_text("Flip: horizontal\nsimulated: yes\n")
    cli("data", "orient", tmp_path / "in/list.csv", "--out", tmp_path / "out")
    result = read_photos(tmp_path / "out")
    assert [photo.id for photo in result.photos] == ["elsewhere/1.png", "2.png"]
    assert result.genera == {"Aus a": "Xus", "Bus b": "Xus"}
    assert (result.flip, result.simulated) == ("vertical", True)
