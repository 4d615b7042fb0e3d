"""A benchmark with no photos, and embeddings of any quality for it."""

import hashlib
import io

import numpy as np

from rovebench_leaderboard.forms import Definition, Submission

SPECIES = [f"Genus{number} sp" for number in range(8)]
TREE = "((('{}','{}'),('{}','{}')),(('{}','{}'),('{}','{}')));".format(*SPECIES)
PHOTOS = [(f"{name}/{number}.jpg", name) for name in SPECIES for number in range(6)]
IDS, LABELS = (np.array(column) for column in zip(*PHOTOS, strict=True))
WIDTH = 16


def definition(name="toy", **changes):
    photos = [
        {"id": path, "species": species, "digest": hashlib.sha256(path.encode()).hexdigest()}
        for path, species in PHOTOS
    ]
    fields = {"protocol": "standard-1", "dataset": "toys", "fingerprint": "f" * 64}
    fields |= {"splits": {"train": ["Other sp"], "val": [], "test": SPECIES}, "dataset_species": 9}
    fields |= {"reference": TREE, "photos": photos, "resamples": 10}
    return Definition(name=name, **fields | changes)


def submission(method="mine", **changes):
    fields = {"backbone": "resnet18", "pretraining": "ImageNet", "code_url": "https://example.org"}
    return Submission(method=method, **fields | changes)


def species_means(*, true_tree=True):
    """Each species takes a step of one length, in a new direction, on each branch above it."""
    means = np.zeros((8, WIDTH))
    for leaf in range(8):
        means[leaf, [leaf // 4, 2 + leaf // 2, 6 + leaf]] = 1
    return means if true_tree else means[[0, 4, 2, 6, 1, 5, 3, 7]]


def vectors(seed=0, *, noise=0.2, true_tree=True):
    spread = np.random.default_rng(seed).normal(0, noise, (len(PHOTOS), WIDTH))
    return (np.repeat(species_means(true_tree=true_tree), 6, axis=0) + spread).astype(np.float32)


def npz(embeddings, *, ids=IDS, labels=LABELS, **more):
    arrays = {"embeddings": embeddings, "labels": labels, "ids": ids} | more
    file = io.BytesIO()
    np.savez(file, **{name: array for name, array in arrays.items() if array is not None})
    return file.getvalue()


def files(seeds=(0, 1, 2), **quality):
    return {f"seed{seed}.npz": npz(vectors(seed, **quality)) for seed in seeds}
