from dataclasses import replace

import numpy as np
import pytest
import torch

from rovebench.data.opening import read_photos
from rovebench.data.reading.photo_splits import split_photos
from rovebench.errors import InputError, RovebenchError
from rovebench.methods.classifier.distortion import distort
from rovebench.methods.classifier.parts import Masks, background_mosaic
from rovebench.methods.classifier.training import ClassifierTask, ClassifierTraining
from rovebench.methods.networks.backbones import fetch_backbone
from rovebench.methods.settings import Execution, Recipe
from rovebench.scores.accuracy import accuracy, beats_chance, class_names
from tests.methods.shapes import write_shapes


@pytest.fixture(scope="module")
def clean(tmp_path_factory, tiny_backbone):
    folder = write_shapes(tmp_path_factory.mktemp("shapes"), leaking=False)
    photos = read_photos(folder)
    recipe = Recipe(
        loss="cross_entropy", image_size=32, epochs=6, batch_size=16, learning_rate=0.02
    )
    return ClassifierTask(
        photos,
        split_photos(folder, photos.photos, 0),
        Masks.of(folder, photos.photos),
        fetch_backbone(str(tiny_backbone), image_size=32),
        replace(recipe, rank="species", shown="whole"),
        seed=0,
    )


def training(task, **changes):
    return ClassifierTraining(replace(task, recipe=replace(task.recipe, **changes)), Execution())


@pytest.mark.parametrize(
    ("shown", "rank", "learns"),
    [("whole", "genus", True), ("specimen", "species", True), ("background", "species", False)],
)
def test_a_clean_set_is_told_by_its_specimens_and_not_by_their_outlines_in_the_background(
    clean, shown, rank, learns
):
    trained = training(clean, shown=shown, rank=rank)
    list(trained.epochs())
    logits, classes = trained.finish()[1]["test"], class_names(clean.photos, rank)
    assert logits.vectors.shape == (24, {"genus": 2, "species": 4}[rank])
    assert beats_chance(accuracy(logits, classes)["top_1"], 1 / len(classes), 24) == learns


def test_a_resumed_classifier_ends_as_an_undisturbed_one_at_its_best_epoch(clean, tmp_path):
    whole = training(clean, epochs=3)
    for point in whole.epochs():
        if point["epoch"] == 1:
            whole.save(tmp_path / "state")
    resumed = training(clean, epochs=3)
    resumed.restore(tmp_path / "state")
    assert [point["train_loss"] for point in resumed.epochs()] == [
        point["train_loss"] for point in whole.curves[2:]
    ]
    outputs = resumed.finish()[1]
    assert np.array_equal(outputs["test"].vectors, whole.finish()[1]["test"].vectors)
    best = max(point["val_top_1"] for point in whole.curves[1:])
    assert accuracy(outputs["val"], class_names(clean.photos, "species"))["top_1"] == best


def test_a_diverging_classifier_says_what_to_change(clean):
    with pytest.raises(RovebenchError, match="--learning-rate below"):
        list(training(clean, learning_rate=1e20).epochs())


def test_photos_without_masks_are_named(tiny_photos):
    photos = read_photos(tiny_photos).photos
    with pytest.raises(InputError, match=f"none for {photos[0].id}.*data segment"):
        Masks.of(tiny_photos, photos)


@pytest.mark.parametrize("seed", range(20))
def test_a_mosaic_holds_only_pixels_of_the_background(seed):
    rng = np.random.default_rng(seed)
    mask = rng.random(rng.integers(30, 90, 2)) < rng.choice([0.001, 0.02])
    pixels = np.stack([*np.indices(mask.shape), 255 * mask], axis=2).astype(np.uint8)
    mosaic = background_mosaic(pixels, mask, side := int(rng.integers(16, 100)), rng)
    assert mosaic.shape == (side, side, 3)
    assert not mosaic[..., 2].any()


@pytest.mark.parametrize(
    ("flip", "shares"), [("none", (0, 0)), ("vertical", (0.5, 0)), ("horizontal", (0, 0.5))]
)
def test_distortion_flips_as_the_dataset_allows_and_keeps_the_specimen(flip, shares):
    torch.manual_seed(0)
    images = torch.zeros(400, 3, 32, 32, dtype=torch.uint8)
    images[..., 4:12, 4:12] = 200
    bright = distort(images, flip)[:, 0] > 100
    assert bright.sum(dim=(1, 2)).float().mean() == pytest.approx(64, rel=0.15)
    flipped = bright[:, 18:].any(dim=(1, 2)), bright[:, :, 18:].any(dim=(1, 2))
    assert [side.float().mean().item() for side in flipped] == pytest.approx(shares, abs=0.08)
