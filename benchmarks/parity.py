"""Whether the fast training loop reaches the scores of the ordinary one, over seeds.

    python benchmarks/parity.py DATASET [--seeds 5] [--image-size 64]

Both train ResNet-18 with multisimilarity for the same steps, and the last model is scored. The exit
code is 1 if a mean of the fast loop lies outside the baseline's 95% interval.
"""

import argparse
import sys
from pathlib import Path

from loops import Loop, baseline_loop, fast_loop

from rovebench.data.opening import read_dataset
from rovebench.methods.fitting import Showing, Task, labelled
from rovebench.methods.naming import as_named_loss
from rovebench.methods.networks.backbones import fetch_backbone
from rovebench.methods.networks.embedder import NetworkEmbedder
from rovebench.methods.networks.workers import Workers
from rovebench.methods.settings import Execution, Recipe
from rovebench.protocols import STANDARD_1
from rovebench.scores.evaluation import evaluate
from rovebench.scores.seeds import mean_interval

SCORES = ("recall_at_1", "map_at_r", "nmi", "relative_align")


def scores_after(loop: Loop, task: Task, execution: Execution) -> dict[str, float]:
    dataset, recipe = task.dataset, task.recipe
    for step in range(recipe.epochs * recipe.steps_per_epoch(len(dataset.photos_of("train")))):
        loop.step(step)
    scores = {}
    for split, reference in (("train", None), ("test", dataset.reference)):
        photos = dataset.photos_of(split)
        shown = Showing(dataset.root, recipe.image_size, "padded", decoded=False)(photos)
        vectors = NetworkEmbedder(loop.model, execution, Workers()).embed(shown)
        embeddings = labelled(vectors, photos, None)
        result = evaluate(embeddings, reference, protocol=task.protocol, genera=dataset.genera)
        scores |= {
            f"{split} {name}": result.scores[name] for name in SCORES if name in result.scores
        }
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--image-size", type=int, default=64)
    options = parser.parse_args()
    dataset = read_dataset(options.dataset)
    backbone = fetch_backbone("resnet18", image_size=options.image_size)
    recipe = Recipe(image_size=options.image_size, epochs=10, batch_size=32, learning_rate=1e-4)
    loss, seeds = as_named_loss(recipe.loss), range(options.seeds)
    tasks = [Task(dataset, loss, backbone, recipe, STANDARD_1, seed, ()) for seed in seeds]
    baseline = [scores_after(baseline_loop(task), task, Execution("fp32")) for task in tasks]
    fast = [scores_after(fast_loop(task, Execution()), task, Execution()) for task in tasks]
    inside = []
    for name in baseline[0]:
        expected, found = (mean_interval(run[name] for run in runs) for runs in (baseline, fast))
        inside.append(abs(found.mean - expected.mean) <= (expected.half_width or 0))
        shown = (f"{mean:.3f} ± {width or 0:.3f}" for mean, width in (expected, found))
        print("{:20} baseline {}  fast {}".format(name, *shown), "" if inside[-1] else "OUTSIDE")
    sys.exit(not all(inside))


if __name__ == "__main__":
    main()
