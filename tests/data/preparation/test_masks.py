import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from rovebench.data.masks import find_masks, load_mask, mask_names, masks_folder, save_mask
from rovebench.errors import InputError

SHAPE = np.zeros((20, 40), dtype=bool)
SHAPE[4:16, 8:24] = True


def coloured(specimen, background, kind=np.uint8):
    choice = SHAPE if np.isscalar(specimen) else SHAPE[..., None]
    return Image.fromarray(np.where(choice, specimen, background).astype(kind))


@pytest.mark.parametrize(
    "name",
    [
        "masks/Aus/1.png",
        "Masks/aus/1.TIF",
        "masks/Aus/1.jpg.png",
        "masks/Aus/1_mask.png",
        "masks/images/Aus/1.jpg",
    ],
)
def test_a_mask_is_found_under_each_usual_name(tmp_path, name):
    save_mask(SHAPE, tmp_path / name)
    photos = ["images/Aus/1.jpg", "images/Aus/2.jpg", "images/Bus/1.jpg"]
    assert find_masks(masks_folder(tmp_path), photos) == {photos[0]: tmp_path / name}


def test_photos_that_differ_in_suffix_alone_do_not_share_a_mask(tmp_path):
    photos = ["Aus/1.jpg", "Aus/1.png"]
    assert list(mask_names(photos).values()) == ["Aus/1.jpg.png", "Aus/1.png.png"]
    save_mask(SHAPE, tmp_path / "Aus/1.jpg.png")
    save_mask(SHAPE, tmp_path / "Aus/1.png")
    assert find_masks(tmp_path, photos) == {"Aus/1.jpg": tmp_path / "Aus/1.jpg.png"}


@pytest.mark.parametrize(
    ("image", "name"),
    [
        (Image.fromarray(SHAPE), "bits.png"),
        (coloured(1, 0), "ones.png"),
        (coloured(255, 0), "lossy.jpg"),
        (coloured(65535, 0, np.uint16), "deep.png"),
        (coloured(0.9, 0.1, np.float32), "chances.tif"),
        (coloured((128, 0, 0), (0, 0, 0)).quantize(2), "palette.png"),
        (coloured((0, 0, 0, 255), (255, 255, 255, 0)), "cut-out.png"),
        (coloured((255, 255, 255, 255), (0, 0, 0, 255)), "opaque.png"),
    ],
)
def test_masks_as_tools_save_them(tmp_path, image, name):
    image.save(tmp_path / name)
    assert np.array_equal(load_mask(tmp_path / name, (40, 20)), SHAPE)


@given(st.integers(8, 900), st.integers(8, 900), st.integers(8, 300))
def test_a_mask_fits_any_reduced_copy_of_its_photo(tmp_path_factory, width, height, side):
    path = tmp_path_factory.getbasetemp() / "reduced.png"
    save_mask(np.ones((height, width), dtype=bool), path)
    size = tuple(max(1, round(each * side / max(width, height))) for each in (width, height))
    mask = load_mask(path, size)
    assert mask.shape == size[::-1]
    assert mask.all()


def test_masks_that_cannot_be_used(tmp_path):
    save_mask(SHAPE, tmp_path / "1.png")
    with pytest.raises(InputError, match="not the shape of its photo"):
        load_mask(tmp_path / "1.png", (20, 40))
    (tmp_path / "2.png").write_text("no picture")
    with pytest.raises(InputError, match=r"2\.png cannot be read"):
        load_mask(tmp_path / "2.png", (40, 20))
