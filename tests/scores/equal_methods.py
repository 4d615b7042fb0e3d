"""Studies of methods that are equal, for the tests and for benchmarks/paired.py."""

import numpy as np

from rovebench.scores.paired import Paired, Scores

SPECIES = (60, 108, 330)  # about those of the moths, the fishes and the swallowtails


def study_of(scores, *, trained=True):
    """Wrap an array of method x dataset x fold. The methods are named "0", "1" and so on."""
    methods = {
        str(method): Scores(
            {(f"d{d}", fold): [value] for (d, fold), value in np.ndenumerate(cells)},
            deterministic=True,
            trained=trained,
        )
        for method, cells in enumerate(scores)
    }
    return Paired(methods, {f"d{d}": scores.shape[2] for d in range(scores.shape[1])})


def drawn(rng, methods, deviations, folds=3, correlation=0.0):
    """Scores with an assumed correlation of folds, which differ far more than methods do."""
    shape = methods, len(deviations), folds
    own, shared = rng.normal(size=shape), rng.normal(size=(*shape[:2], 1))
    noise = np.sqrt(1 - correlation) * own + np.sqrt(correlation) * shared
    return rng.uniform(0.5, 0.8, shape[1:]) + noise * np.array(deviations)[:, None]


def fitted(rng, methods, species=SPECIES, folds=3, width=4, signal=0.3):
    """Test errors of ridge regressions, each really fitted to the other folds.

    Each learner has features of its own, which tell equally much of the target. So they are equal,
    and nothing but the shared training data correlates their folds.
    """
    scores = np.empty((methods, len(species), folds))
    for dataset, size in enumerate(species):
        target = rng.normal(size=size)
        features = signal * target[:, None] + rng.normal(size=(methods, size, width))
        for fold in range(folds):
            test = np.arange(size) % folds == fold
            known = features[:, ~test].transpose(0, 2, 1)
            gram = known @ features[:, ~test] + np.eye(width)
            weights = np.linalg.solve(gram, known @ target[~test, None])
            misses = (features[:, test] @ weights)[..., 0] - target[test]
            scores[:, dataset, fold] = (misses**2).mean(axis=1)
    return scores
