"""The U-Net as a method of `data segment`: used as it is, or trained first."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import torch
from torch import Tensor

from rovebench.data.images import load_photo
from rovebench.data.masks import load_mask
from rovebench.data.preparation.outlines import Segmenter
from rovebench.data.preparation.output import Output, Run, stamp_of
from rovebench.data.preparation.pixels import as_image
from rovebench.data.preparation.sources import Source
from rovebench.data.problems import Problems
from rovebench.errors import InputError
from rovebench.methods.networks.hardware import default_device, prepare_process
from rovebench.methods.segmentation.training import Example, train_unet
from rovebench.methods.segmentation.unet import (
    SIDE_STEP,
    load_unet,
    pretrained_unet,
    save_unet,
    squared,
)

MODEL_FILE = "unet.safetensors"
_DEFAULT_SIZE = 256
_LEAST_DEFAULT_STEPS = 300
_CACHED_BYTES = 2**30


class StoredUNet:
    name, threads = "unet", 1  # torch uses every core itself

    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = load_unet(path)

    def settings(self) -> Mapping[str, object]:
        return {"the hash of --model": stamp_of(self.path)}

    def start(self, output: Output) -> Segmenter:
        return self.model.to(default_device()).segment


@dataclass(frozen=True)
class UNetRecipe:
    start_from: Path | None = None
    steps: int | None = None
    image_size: int | None = None
    seed: int = 0


class NewUNet:
    name, threads = "unet", 1

    def __init__(self, source: Source, recipe: UNetRecipe, run: Run) -> None:
        if recipe.image_size and recipe.image_size % SIDE_STEP:
            raise InputError(f"--image-size must be a multiple of {SIDE_STEP}, such as 256.")
        self.recipe = recipe
        self.earlier = load_unet(recipe.start_from) if recipe.start_from else None
        self.size = recipe.image_size or (
            self.earlier.image_size if self.earlier else _DEFAULT_SIZE
        )
        self._load = lru_cache(_CACHED_BYTES // (4 * self.size**2))(self._read)
        self.pairs = []
        problems = Problems()
        for count, name in enumerate(sorted(source.masks)):
            run.on_progress("Reading masks", count, len(source.masks))
            with problems.collecting():
                self._load(source.photos[name], source.masks[name])
                self.pairs.append((source.photos[name], source.masks[name]))
        if not run.skip_unreadable:  # else they are named when their turn comes
            problems.log_and_raise()
        if not self.pairs:
            raise InputError(
                f"--train needs masks for some of the photos in {source.path}. Draw ten or more, "
                "or accept some from a run without --train, and give their folder with --masks."
            )
        self.steps = recipe.steps or max(_LEAST_DEFAULT_STEPS, len(self.pairs))

    def settings(self) -> Mapping[str, object]:
        start = self.recipe.start_from
        return {
            "the hash of --model": start and stamp_of(start),
            "the hash of the training photos and masks": stamp_of(
                *(path for pair in self.pairs for path in pair)
            ),
            "--steps": self.steps,
            "--image-size": self.size,
            "--seed": self.recipe.seed,
        }

    def start(self, output: Output) -> Segmenter:
        path, device = output.records / MODEL_FILE, default_device()
        checkpoint = output.records / "training.safetensors"
        if not path.exists():
            prepare_process()
            torch.manual_seed(self.recipe.seed)
            model = self.earlier or pretrained_unet(self.size)
            model.image_size = self.size
            examples: list[Example] = [partial(self._load, *pair) for pair in self.pairs]
            train_unet(
                model.to(device),
                examples,
                steps=self.steps,
                seed=self.recipe.seed,
                checkpoint=checkpoint,
                on_step=lambda step: output.run.on_progress("Training", step, self.steps),
            )
            save_unet(model, path)
        checkpoint.unlink(missing_ok=True)
        self._load.cache_clear()
        return load_unet(path).to(device).segment

    def _read(self, photo_path: Path, mask_path: Path) -> Tensor:
        photo = load_photo(photo_path, longest_side=4 * self.size)
        mask = as_image(load_mask(mask_path, photo.size))
        return torch.cat([squared(photo, self.size), squared(mask, self.size)])
