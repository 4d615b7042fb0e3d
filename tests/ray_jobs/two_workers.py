"""A program that starts Ray, runs a check on two Ray Train workers, and keeps the cluster up."""

import json
import os
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from rovebench.data.opening import read_dataset
from rovebench.methods.fitting import Fit, Task
from rovebench.methods.losses import LOSSES
from rovebench.methods.naming import as_named_loss
from rovebench.methods.networks.backbones import fetch_backbone
from rovebench.methods.networks.workers import Workers
from rovebench.methods.settings import Execution, Recipe
from rovebench.protocols import STANDARD_1
from rovebench_ray.cluster import ray_session

OTHERS = {
    "ProxyAnchorLoss": {"miner": "UniformHistogramMiner", "arguments": {"miner.pos_per_bin": 1}},
    "CosFaceLoss": {"trained_stages": 0, "augment": False, "optimiser": "sgd"},
}


def compare_with_one_worker(task, folder):
    """Take steps together and alone, and write down how far they differ."""
    torch.set_default_dtype(torch.float64)  # so that rounding cannot hide a small error
    together, errors = Workers.current(), {}

    def fit(loss, workers, chunk_size=None):
        recipe = replace(task.recipe, loss=loss, **OTHERS.get(loss, {}))
        one = replace(task, method=as_named_loss(loss), recipe=recipe)
        return Fit(one, Execution("fp32", chunk_size), workers)

    def learner(*given):
        return fit(*given).method.learner

    def runner(workers):
        return next(fit("margin", workers).epochs()).embedder.runner

    def after_two_steps(one):
        one.step(0)
        one.step(1)
        parameters = [*one.model.parameters(), *one.loss.parameters()]
        return [p.grad for p in parameters] + [p.detach() for p in parameters]

    for loss in (*LOSSES, *OTHERS):
        expected = after_two_steps(learner(loss, Workers()))
        # Only the first worker replays in chunks, which the other must not notice.
        found = after_two_steps(learner(loss, together, None if together.rank else 3))
        pairs = zip(found, expected, strict=True)
        errors[loss] = max(((a - b).norm() / (b.norm() + 1e-6)).item() for a, b in pairs)

    images = np.random.default_rng(0).integers(256, size=(7, 32, 32, 3), dtype=np.uint8)
    embedded = []

    def views(rows):
        embedded.extend(range(7)[rows])
        return images[rows]

    for total in (7, 1):
        shared = runner(together).embed(views, total)
        alone = runner(Workers()).embed(images.__getitem__, total)
        errors[f"{total} photos"] = float(np.abs(shared - alone).max())
    report = {"count": together.count, "errors": errors, "embedded": embedded}
    (folder / f"worker{together.rank}.json").write_text(json.dumps(report))


def main(photos, backbone, folder):
    recipe = Recipe(image_size=32, embedding_size=16, batch_size=14, learning_rate=1e-3)
    network = fetch_backbone(str(backbone), image_size=32)
    task = Task(read_dataset(photos), as_named_loss("margin"), network, recipe, STANDARD_1, 0)
    with ray_session(None):
        import ray
        from ray.train import RunConfig, ScalingConfig
        from ray.train.torch import TorchTrainer

        TorchTrainer(
            lambda: compare_with_one_worker(task, folder),
            scaling_config=ScalingConfig(num_workers=2, resources_per_worker={"CPU": 0.5}),
            run_config=RunConfig(storage_path=str(folder)),
        ).fit()
        wanted = ("RAY_AUTH_", "RAY_ENABLE_WINDOWS")
        variables = {name: value for name, value in os.environ.items() if name.startswith(wanted)}
        variables["RAY_ADDRESS"] = ray.get_runtime_context().gcs_address
        (folder / "cluster.json").write_text(json.dumps(variables))
        time.sleep(3600)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
