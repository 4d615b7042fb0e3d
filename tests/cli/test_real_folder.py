"""A folder as collections really keep them gives the tree of a clean one."""

import unicodedata

import numpy as np
from PIL import ExifTags, Image

SPECIES = ("Aus aus", "Aus büs", "Cus cus", "Dus dus", "Eus eus")


def turned(grey, folder):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(grey)).convert("RGB").save(folder / "0.PNG", exif=exif)


def transparent(grey, folder):
    black = np.zeros_like(grey)
    layers = np.where((grey == 255)[..., None], 0, np.dstack([grey, grey, grey, ~black]))
    Image.fromarray(layers.astype(np.uint8)).save(folder / "1.png")


WRITERS = (
    turned,
    transparent,
    lambda grey, folder: Image.fromarray(grey.astype(np.uint16) * 257).save(folder / "2.TIF"),
    lambda grey, folder: Image.fromarray(grey).convert("CMYK").save(folder / "3.tiff"),
    lambda grey, folder: Image.fromarray(grey).convert("P").save(folder / "4.gif"),
    lambda grey, folder: Image.fromarray(grey).save(folder / "box 7" / "5.bmp"),
)


def test_every_habit_at_once(cli, tiny_backbone, tmp_path):
    rng = np.random.default_rng(0)
    (tmp_path / "real").mkdir()
    for name in SPECIES:
        clean, kept = tmp_path / "clean" / name, tmp_path / "elsewhere" / name
        clean.mkdir(parents=True)
        (kept / "box 7").mkdir(parents=True)
        (tmp_path / "real" / unicodedata.normalize("NFD", name)).symlink_to(kept)
        for clutter in (".DS_Store", "._0.PNG", "Thumbs.db"):
            (kept / clutter).write_bytes(b"\0\1")
        pattern = rng.integers(200, size=(24, 32))
        for number, write in enumerate(WRITERS):
            grey = (pattern + rng.integers(40, size=pattern.shape)).astype(np.uint8)
            grey[:4] = 255
            Image.fromarray(grey).convert("RGB").save(clean / f"{number}.png")
            write(grey, kept)

    def tree(folder):
        flags = ["--backbone", tiny_backbone, "--image-size", 32, "--engine", "upgma"]
        done = cli("tree", tmp_path / folder, *flags, "--out", tmp_path / f"{folder} tree")
        assert (done.code, done.stderr) == (0, "")
        return (tmp_path / f"{folder} tree" / "tree.nwk").read_text()

    assert tree("real") == tree("clean")
