from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from rovebench.data.dataset import Photo
from rovebench.data.opening import read_photos
from rovebench.data.reading.photo_splits import split_photos, stratified
from rovebench.errors import InputError


def photos_of(sizes):
    return [
        Photo(f"{species}/{number}", f"s{species}", f"{species}-{number}")
        for species, size in enumerate(sizes)
        for number in range(size)
    ]


@given(st.lists(st.integers(1, 60), min_size=1, max_size=8), st.integers(0, 9))
def test_each_photo_is_in_one_split_and_each_species_near_its_share(sizes, seed):
    photos = photos_of(sizes)
    splits = stratified(photos, ("test", "val"), seed)
    assert Counter(photo for part in splits.values() for photo in part) == Counter(photos)
    counts = {split: Counter(photo.species for photo in part) for split, part in splits.items()}
    for species, size in enumerate(sizes):
        assert counts["train"][f"s{species}"] >= 1
        assert all(abs(counts[s][f"s{species}"] - 0.15 * size) < 1 for s in ("val", "test"))
    assert stratified(photos[::-1], ("test", "val"), seed) == splits


def test_many_small_species_add_up_to_the_shares():
    splits = stratified(photos_of([3] * 1000), ("test", "val"), 0)
    assert [len(splits[split]) / 3000 for split in ("train", "val", "test")] == pytest.approx(
        [0.7, 0.15, 0.15], abs=0.02
    )


def test_copies_stay_together():
    photos = photos_of([20])
    photos += [Photo(f"copy of {photo.id}", photo.species, photo.digest) for photo in photos]
    for part in stratified(photos, ("test", "val"), 0).values():
        assert set(Counter(photo.digest for photo in part).values()) == {2}


@pytest.fixture
def split(tmp_path):
    def split(*folders):
        rng = np.random.default_rng(0)
        for folder in folders:
            (tmp_path / folder).mkdir(parents=True)
            for number in range(20):
                pixels = rng.integers(256, size=(8, 8, 3), dtype=np.uint8)
                Image.fromarray(pixels).save(tmp_path / folder / f"{number}.png")
        splits = split_photos(tmp_path, read_photos(tmp_path).photos, 0)
        return {s: Counter(p.id.rpartition("/")[0] for p in part) for s, part in splits.items()}

    return split


def test_a_given_split_is_kept_and_validation_comes_from_training(split):
    assert split("train/A_a", "train/B_b", "Test/A_a") == {
        "train": {"train/A_a": 17, "train/B_b": 17},
        "val": {"train/A_a": 3, "train/B_b": 3},
        "test": {"Test/A_a": 20},
    }


def test_a_split_that_holds_out_species_is_not_used(split):
    assert split("train/A_a", "val/B_b", "test/C_c")["test"] == {
        "train/A_a": 3,
        "val/B_b": 3,
        "test/C_c": 3,
    }


def test_a_species_that_is_never_trained_on_is_named(split):
    with pytest.raises(InputError, match="no training photos of C_c"):
        split("train/A_a", "test/A_a", "test/C_c")
