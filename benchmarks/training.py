"""Images a second in training: rovebench's loop beside an ordinary PyTorch one.

    python benchmarks/training.py [--json] [--compile]

It uses the GPU if there is one, and needs only torch, torchvision and timm (and on a CPU without
bf16, numba). The weights are random, which changes no timing. With --json, `speedup` is the least
over the cases.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # runs without an install

import torch
from loops import baseline_loop, fast_loop
from synthetic import synthetic_dataset

from rovebench.methods.fitting import Task
from rovebench.methods.naming import as_named_loss
from rovebench.methods.networks.backbones import fetch_backbone
from rovebench.methods.networks.hardware import default_device, uses_bf16
from rovebench.methods.settings import Execution, Recipe
from rovebench.protocols import STANDARD_1

# Backbone, image size, batch, and steps in each timed round.
CASES = {
    "cpu": [("resnet18", 112, 32, 3), ("resnet50", 224, 32, 1)],
    "cuda": [("resnet50", 224, 112, 40)],
}
ROUNDS = 3
ROVE_PHOTO = (500, 250)


def images_per_second(task: Task, execution: Execution | None, steps: int) -> float:
    """Return the median of some rounds, after one to warm up. No `execution` means the baseline."""
    loop = fast_loop(task, execution) if execution else baseline_loop(task)
    seconds = []
    for first in range(0, (1 + ROUNDS) * steps, steps):
        started = time.perf_counter()
        for number in range(first, first + steps):
            loop.step(number)
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - started)
    return steps * task.recipe.batch_size / statistics.median(seconds[1:])


def in_own_process(task: Task, execution: Execution | None, steps: int) -> float:
    # The fast loop changes settings of its whole process, which would help the baseline.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(images_per_second, task, execution, steps).result()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--compile", action="store_true", help="use torch.compile in the fast loop")
    names = [case[0] for case in CASES[default_device().type]]
    parser.add_argument("--backbone", choices=names, help="run only the case of this backbone")
    options = parser.parse_args()
    device, execution, cases = default_device(), Execution(compile=options.compile), []
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ROVEBENCH_CACHE"] = f"{folder}/cache"
        dataset = synthetic_dataset(Path(folder), 800, ROVE_PHOTO)
        for name, size, batch, steps in CASES[device.type]:
            if options.backbone not in (None, name):
                continue
            backbone = fetch_backbone(name, image_size=size, pretrained=False)
            recipe = Recipe(backbone=name, image_size=size, batch_size=batch)
            task = Task(dataset, as_named_loss(recipe.loss), backbone, recipe, STANDARD_1, 0, ())
            baseline, fast = (in_own_process(task, way, steps) for way in (None, execution))
            case = f"{name} at {size} px, batch {batch}"
            cases.append(
                {"case": case, "baseline": baseline, "fast": fast, "speedup": fast / baseline}
            )
            line = f"{case}: {baseline:.1f} -> {fast:.1f} images/s, {fast / baseline:.2f} times"
            print(line, file=sys.stderr if options.json else sys.stdout)
    if options.json:
        result = {
            "device": torch.cuda.get_device_name() if device.type == "cuda" else "cpu",
            "threads": torch.get_num_threads(),
            "bf16": uses_bf16(execution.precision, device),
            "cases": cases,
            "speedup": min(case["speedup"] for case in cases),
        }
        print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
