import hashlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from scipy.stats import ks_2samp
from torchvision import transforms

from rovebench.data.dataset import Photo
from rovebench.errors import InputError
from rovebench.methods import photo_cache as caching
from rovebench.methods.training.augmentation import Augmenter, draw_crops
from rovebench.methods.views import evaluation_view

SIZES = [(90, 60), (20, 96), (31, 33), (96, 96), (7, 5)]


def noise(size, seed=0):
    return Image.fromarray(
        np.random.default_rng(seed).integers(256, size=(*size, 3), dtype=np.uint8)
    )


def write_photos(folder, seed=0):
    photos = []
    folder.mkdir(exist_ok=True)
    for number, size in enumerate(SIZES):
        noise(size, seed).save(path := folder / f"{number}.png")
        photos.append(Photo(path.name, "Aus bus", hashlib.sha256(path.read_bytes()).hexdigest()))
    return photos


def by_pillow(crops, side):
    images = []
    for photo, (top, left), (height, width), (down, across) in zip(
        crops.photos, crops.corners, crops.sizes, crops.flips, strict=True
    ):
        image = noise(SIZES[photo]).crop((left, top, left + width, top + height))
        image = image.resize((side, side), Image.Resampling.BILINEAR)
        image = ImageOps.flip(image) if down else image
        images.append(np.array(ImageOps.mirror(image) if across else image))
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2).float()


@pytest.mark.parametrize(
    ("method", "device"),
    [
        ("one_by_one", "cpu"),
        ("by_matrices", "cpu"),
        pytest.param("by_matrices", "cuda", marks=pytest.mark.gpu),
    ],
)
def test_crops_are_pillows_to_within_its_rounding(tmp_path, method, device):
    cache = caching.photo_cache(tmp_path, write_photos(tmp_path), 32, "padded")
    photos = np.arange(60) % len(SIZES)
    crops = draw_crops(photos, cache.sizes[photos], "both", np.random.default_rng(0))
    found = getattr(Augmenter(cache, 32, torch.device(device)), method)(crops)
    assert (found.cpu() - by_pillow(crops, 32)).abs().max() <= 1.001


@pytest.mark.parametrize("size", [(240, 320), (250, 500), (40, 600)])
def test_crops_are_distributed_like_torchvisions(size):
    torch.manual_seed(0)
    draw = transforms.RandomResizedCrop.get_params
    theirs = np.array([draw(torch.empty(1, *size), (0.08, 1), (3 / 4, 4 / 3)) for _ in range(1500)])
    crops = draw_crops(np.arange(1500), np.tile(size, (1500, 1)), "none", np.random.default_rng(0))
    ours = np.hstack([crops.corners, crops.sizes])
    assert ks_2samp(ours, theirs, axis=0).pvalue.min() > 0.001


@pytest.mark.parametrize(
    ("flip", "shares"),
    [("vertical", [0.5, 0]), ("horizontal", [0, 0.5]), ("both", [0.5, 0.5]), ("none", [0, 0])],
)
def test_the_dataset_decides_the_flips(flip, shares):
    crops = draw_crops(np.arange(4000), np.full((4000, 2), 50), flip, np.random.default_rng(0))
    np.testing.assert_allclose(crops.flips.mean(axis=0), shares, rtol=0.06)


class TestViews:
    @pytest.mark.parametrize("size", [(250, 500), (333, 301), (100, 100)])
    def test_the_centre_crop_is_the_papers(self, size):
        papers = transforms.Compose([transforms.Resize(256), transforms.CenterCrop(224)])
        photo = noise(size)
        assert evaluation_view(photo, 224, "centre_crop").tobytes() == papers(photo).tobytes()

    def test_padding_keeps_head_and_tail_and_continues_the_background(self):
        photo = Image.new("RGB", (200, 40), (10, 60, 10))
        photo.paste((255, 0, 0), (2, 10, 20, 30))
        photo.paste((0, 0, 255), (180, 10, 198, 30))
        shown = evaluation_view(photo, 100, "padded")
        places = [(5, 50), (94, 50), (50, 5)]
        assert [shown.getpixel(place) for place in places] == [
            (255, 0, 0),
            (0, 0, 255),
            (10, 60, 10),
        ]


class TestCache:
    def test_photos_are_decoded_once_wherever_they_lie(self, tmp_path, monkeypatch):
        decoded, decode = [], caching.working_copy
        monkeypatch.setattr(caching, "working_copy", lambda *a: decoded.append(a) or decode(*a))
        jobs = [(tmp_path / name, write_photos(tmp_path / name, 1), 32, "padded") for name in "abc"]
        with ThreadPoolExecutor() as pool:
            caches = list(pool.map(lambda job: caching.photo_cache(*job), jobs))
        assert len(decoded) == len(SIZES)
        assert all(isinstance(cache.pixels, np.memmap) for cache in caches)

    def test_other_content_under_the_same_names_is_decoded_anew(self, tmp_path):
        for seed in (2, 3):
            cache = caching.photo_cache(tmp_path, write_photos(tmp_path, seed), 32, "padded")
            assert cache.pixels[: 90 * 60 * 3].tobytes() == noise(SIZES[0], seed).tobytes()

    def test_a_photo_that_changes_meanwhile_is_refused_and_leaves_no_entry(self, tmp_path):
        photos = write_photos(tmp_path, 4)
        noise((9, 9)).save(tmp_path / "2.png")
        with pytest.raises(InputError, match=r"2\.png has changed"):
            caching.photo_cache(tmp_path, photos, 32, "padded")
        cache = caching.photo_cache(tmp_path, write_photos(tmp_path, 4), 32, "padded")
        assert cache.sizes.tolist() == list(map(list, SIZES))
