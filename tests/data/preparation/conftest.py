import csv

import numpy as np
import pytest
from PIL import Image, ImageDraw


@pytest.fixture
def draw_beetle():
    """Save a dark body with a red head, which points `heading` degrees clockwise from right."""

    def draw(path, heading=0, *, card=(220, 215, 200), size=(120, 110)):
        path.parent.mkdir(parents=True, exist_ok=True)
        layer = Image.new("RGBA", size)
        x, y = size[0] // 2, size[1] // 2
        pen = ImageDraw.Draw(layer)
        pen.ellipse([x - 42, y - 12, x + 42, y + 12], (30, 40, 90))
        pen.ellipse([x + 22, y - 5, x + 32, y + 5], (230, 20, 20))
        layer = layer.rotate(-heading, Image.Resampling.BICUBIC)
        photo = Image.new("RGB", size, card)
        photo.paste(layer, mask=layer)
        photo.save(path)
        return np.asarray(layer)[..., 3] > 127

    return draw


@pytest.fixture
def beetles(tmp_path, draw_beetle):
    for number in range(4):
        draw_beetle(
            tmp_path / "beetles" / f"Aus_{'ab'[number // 2]}" / f"{number}.png", 40 * number
        )
    return tmp_path / "beetles"


@pytest.fixture
def files_in():
    """Return the bytes of each file of a dataset, without the records of its preparation."""

    def read(folder):
        paths = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
        return {
            name: path.read_bytes()
            for name, path in paths.items()
            if path.is_file() and not name.startswith("preparation/")
        }

    return read


@pytest.fixture
def rows_of():
    return lambda path: list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


@pytest.fixture
def segment(cli, beetles, tmp_path):
    return lambda *flags, out="out": cli(
        "data", "segment", beetles, "--out", tmp_path / out, "--json", *flags
    )
