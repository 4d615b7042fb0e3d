"""Results of studies, with scores that are given and need no trial."""

import numpy as np

from rovebench.tracking.results import Results

FOLD_LUCK = (0.0, 0.2, -0.1)  # far more than methods differ by


def study_results(means, datasets=("moths", "fishes", "birds"), *, seeds=(0, 1), **changes):
    """Each method scores its mean, the luck of its fold, and a little noise."""
    facts, runs, controls = [], [], []
    for name, fold in ((name, fold) for name in datasets for fold in range(3)):
        species = {"test": [f"{name}_{fold}_{number}" for number in range(20)], "val": []}
        facts.append(
            {"name": name, "fold": fold, "folds": 3, "fingerprint": f"{name}{fold}"}
            | {"simulated": False, "images": 600, "species": 60, "splits": species}
        )

        def row(method, mean, seed, stage, settings, name=name, fold=fold):
            rng = np.random.default_rng(list(f"{method}{name}{fold}{seed}".encode()))
            score = mean + FOLD_LUCK[fold] + rng.normal(0, 0.01) if settings else mean
            scores = {"relative_align": score, "align": 12 * score}
            scores |= {"recall_at_1": 0.8, "map_at_r": 0.4, "nmi": 0.7} if settings else {}
            place = {"dataset": name, "fold": fold, "split": "test", "converged": True}
            names = {"name": method, "method": method, "trial": f"{name}-{fold}-{method}-{seed}"}
            return names | place | scores | {"seed": seed, "stage": stage, "settings": settings}

        network = {"backbone": "resnet18", "weights": "timm/resnet18@1", "image_size": 224}
        for method, mean in means.items():
            settings = {"loss": method, "epochs": 5, **network}
            runs += [row(method, mean, seed, "final", settings) for seed in seeds]
        controls.append(row("untrained backbone", 0.7, 0, "control", network))
        controls.append(row("random trees", 1.0, None, "control", {}))
    fields = {"protocol": "standard-2", "config": {}, "versions": {}, "failures": []}
    return Results(datasets=facts, runs=runs, controls=controls, **fields | changes)
