import numpy as np
import pytest
from PIL import Image, ImageDraw

from rovebench.data.masks import save_mask
from rovebench.data.preparation.plain import segment_plain


@pytest.mark.parametrize("scale", [1, 5])
@pytest.mark.parametrize(
    ("card", "body"), [("white", "black"), ("black", "white"), ("white", "grey"), ("blue", "green")]
)
def test_legs_and_gaps_are_kept_and_neighbours_are_not(card, body, scale):
    shape = Image.new("L", (200, 140))
    pen = ImageDraw.Draw(shape)
    pen.ellipse([40, 50, 160, 90], 255)
    pen.line([70, 55, 100, 15, 130, 55], 255, 2)  # legs that meet, around a patch of the card
    photo = Image.new("RGB", shape.size, card)
    photo.paste(body, mask=shape)
    photo.paste(body, (180, 110, 200, 140))
    size = (200 * scale, 140 * scale)
    found, truth = segment_plain(photo.resize(size)).mask, np.asarray(shape.resize(size)) > 127
    assert (found & truth).sum() / (found | truth).sum() > 0.95
    legs = slice(0, 45 * scale)
    assert found[legs][truth[legs]].mean() > 0.8


def test_existing_masks_are_used_as_they_are(segment, beetles, tmp_path):
    mask = np.zeros((110, 120), dtype=np.uint8)
    mask[10:30, 10:30] = mask[80:100, 80:100] = 1
    (drawn := tmp_path / "drawn/Aus_a").mkdir(parents=True)
    Image.fromarray(mask).save(drawn / "0.tif")
    Image.fromarray(mask).save(drawn / "misnamed.tif")
    outcome = segment("--masks", drawn.parent, "--background", "#00ff00")
    assert (outcome.json["given"], "misnamed.tif" in outcome.stderr) == (1, True)
    assert (tmp_path / "out/masks/Aus_a/0.tif").read_bytes() == (drawn / "0.tif").read_bytes()
    expected = np.where(mask[..., None], Image.open(beetles / "Aus_a/0.png"), (0, 255, 0))
    assert np.array_equal(Image.open(tmp_path / "out/Aus_a/0.png"), expected)


def test_the_doubtful_come_first(segment, beetles, tmp_path, rows_of):
    Image.new("RGB", (90, 90), (0, 200, 200)).save(beetles / "Aus_b/zero.png")
    two = Image.open(beetles / "Aus_a/0.png")
    two.paste("black", (5, 85, 45, 105))
    two.save(beetles / "Aus_b/two.png")
    result = segment().json
    assert result["doubtful"] == 2
    rows = rows_of(tmp_path / "out/preparation/review.csv")
    assert [(row["path"], row["reason"]) for row in rows[:2]] == [
        ("Aus_b/zero.png", "nothing found"),
        ("Aus_b/two.png", "other objects"),
    ]
    sheet = np.asarray(Image.open(result["sheets"][0]))
    assert tuple(sheet[100, 100]) == (0, 200, 200)
    assert (sheet[:, 200:390] == (255, 0, 255)).all(axis=2).sum() > 200


def test_marks_last_as_long_as_their_masks(segment, beetles, tmp_path, draw_beetle, rows_of):
    segment()
    review = tmp_path / "out/preparation/review.csv"
    review.write_text(review.read_text().replace(".png,,", ".png,Yes,").replace(",", ";"))
    draw_beetle(beetles / "Aus_a/0.png", 77)
    segment()
    marks = {row["path"]: row["accepted"] for row in rows_of(review)}
    assert [marks[name] for name in sorted(marks)] == ["", "Yes", "Yes", "Yes"]
    assert "--masks" in segment("--accepted", review, out="next").stderr
    flags = ["--accepted", review, "--masks", tmp_path / "out/masks"]
    assert segment(*flags, out="next").json["given"] == 3
    review.write_text("path,accepted\nAus_a/1.png,perhaps\n")
    assert "line 2: accepted is 'perhaps'" in segment(*flags, out="next").stderr


def test_faults_are_named(segment, tmp_path):
    save_mask(np.ones((110, 120), dtype=bool), tmp_path / "flat/0.png")
    for flags, cause in [
        (["--masks", tmp_path / "flat"], "flat/Aus_a/0.png"),
        (["--masks", tmp_path / "none"], "is not a folder"),
        (["--background", "whit"], "is no colour"),
        (["--steps", 5], "Add --train"),
    ]:
        outcome = segment(*flags)
        assert (outcome.code, cause in outcome.stderr) == (2, True)


def test_a_correction_is_judged_anew_and_not_dropped_silently(segment, beetles, tmp_path, rows_of):
    Image.new("RGB", (120, 110), "white").save(beetles / "Aus_b/zero.png")
    assert segment().json["doubtful"] == 1
    masks = tmp_path / "out/masks"
    (masks / "Aus_b/zero.png").write_bytes((masks / "Aus_a/0.png").read_bytes())
    assert segment().json["doubtful"] == 0
    assert rows_of(tmp_path / "out/preparation/review.csv")[-1]["method"] == "corrected"

    (table := tmp_path / "accepted.csv").write_text("path,accepted\nAus_a/0.png,yes\n")
    (beetles / "masks").mkdir()
    said = segment("--masks", masks, "--accepted", table, out="next").stderr
    assert "corrected masks of Aus_b/zero.png are not used" in said
    assert "beetles/masks are not used" in said
