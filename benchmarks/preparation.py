"""Measure masks and angles on trays of real leaves: `python -m benchmarks.preparation LEAVES`.

LEAVES holds white-on-black outlines, in one folder a species. The baseline is Otsu's threshold on
grey. Times are CPU seconds; set OMP_NUM_THREADS=1 so that idle threads are not counted.
"""

import argparse
import tempfile
import time
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image
from skimage.filters import threshold_otsu

from rovebench.data.masks import save_mask
from rovebench.data.preparation.cropping import crop_trays
from rovebench.data.preparation.orienting import Heading, orient_photos
from rovebench.data.preparation.outlines import outline_of
from rovebench.data.preparation.output import Run
from rovebench.data.preparation.segmenting import PlainMethod, segment_photos
from rovebench.data.preparation.sources import read_source
from tests.data.preparation.trays import compose_trays, heading_errors, overlaps, reported_turns


class Threshold(PlainMethod):
    def start(self, output):
        def segment(photo: Image.Image):
            grey = np.asarray(photo.convert("L"))
            light = grey > threshold_otsu(grey)
            found = light ^ (np.mean([*light[0], *light[-1]]) > 0.5)
            return outline_of(found.astype(float), photo.size, unsure=0)

        return segment


def measure(label, crops, truths, make_method, masks=None):
    masked, oriented = crops.with_name(f"{label}-masked"), crops.with_name(f"{label}-oriented")
    source, start = read_source(crops, masked, masks), time.process_time()
    segment_photos(source, Run(masked), make_method(source, Run(masked)))
    seconds = time.process_time() - start
    orient_photos(read_source(masked, oriented), Run(oriented), Heading("up"))
    overlap = list(overlaps(masked / "masks", truths).values())
    errors = np.array(heading_errors(reported_turns(oriented), truths))
    print(
        f"  {label:<9} IoU median {np.median(overlap):.3f}, 5th percentile "
        f"{np.percentile(overlap, 5):.3f} of {len(overlap)}; angle median {np.median(errors):.2f}, "
        f"worst {errors.max():.2f}, {(errors <= 2).sum()} of {len(errors)} within 2; "
        f"{seconds:.0f} s",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("leaves", type=Path)
    parser.add_argument("--count", type=int, default=240)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--unet", action="store_true", help="clutter the trays, and train one")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--image-size", type=int)
    arguments = parser.parse_args()
    leaves = Random(arguments.seed).sample(sorted(arguments.leaves.rglob("*.png")), arguments.count)
    with tempfile.TemporaryDirectory() as name:
        trays, crops, drawn = (Path(name, each) for each in ("trays", "crops", "drawn"))
        truths = compose_trays(trays, leaves, seed=arguments.seed, cluttered=arguments.unet)
        crop_trays(trays, Run(crops))
        if arguments.unet:
            from rovebench.methods.segmentation.segmenter import NewUNet, UNetRecipe

            for crop in Random(0).sample(sorted(crops.glob("images/*/*")), 20):
                save_mask(truths.pop(crop.name).mask, drawn / crop.parent.name / crop.name)
            recipe = UNetRecipe(None, arguments.steps, arguments.image_size)
            measure("unet", crops, truths, lambda source, run: NewUNet(source, recipe, run), drawn)
        measure("plain", crops, truths, lambda *_: PlainMethod())
        measure("threshold", crops, truths, lambda *_: Threshold())


if __name__ == "__main__":
    main()
