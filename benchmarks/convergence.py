"""How often `signal` reports a pair on data that has none, and finds a planted one.

python benchmarks/convergence.py [RUNS]
"""

import sys

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from rovebench.traits.comparative.convergence import LEVEL, alike_pairs

# Species, traits, the power by which the traits' variances fall, and the mean error's share.
CASES = [
    (10, 20, 1, 0.1),
    (40, 3, 1, 0.1),
    (40, 30, 0, 0.0),
    (40, 30, 1, 0.1),
    (40, 30, 2, 0.3),
    (40, 300, 1, 0.5),
    (100, 100, 1, 0.2),
]


def simulated(species, traits, fall, error, rng):
    """Return Brownian values with correlated traits, their uneven errors, and the tree's paths."""
    joins = hierarchy.average(rng.random(species * (species - 1) // 2))
    joins[:, 2] = np.cumsum(rng.exponential(1 / np.arange(species, 1, -1)))  # as in a Yule tree
    paths = 2 * squareform(hierarchy.cophenet(joins)) / joins[-1, 2]
    variances = np.arange(1.0, traits + 1) ** -fall
    turn = np.linalg.qr(rng.normal(size=(traits, traits))).Q
    changes = rng.normal(size=(species, traits)) * np.sqrt(variances / variances.mean()) @ turn
    errors = error / (sizes := rng.integers(1, 11, species)) / np.mean(1 / sizes)
    noise = rng.normal(size=changes.shape) * np.sqrt(errors)[:, None]
    return np.linalg.cholesky(1 - paths / 2) @ changes + noise, errors, paths


def main(runs):
    print("species traits fall error | runs with a false pair, with errors unknown | planted found")
    for case in CASES:
        rng, counts = np.random.default_rng(0), np.zeros(3)
        below = LEVEL / (case[0] * (case[0] - 1) / 2)
        for _ in range(runs):
            values, errors, paths = simulated(*case, rng)
            counts[:2] += [bool(alike_pairs(values, e, paths, below=below)) for e in (errors, None)]
            far = int(paths[0].argmax())
            values[far] = values[0] + (values[far] - values[0]) / 4
            found = alike_pairs(values, errors, paths, below=below)
            counts[2] += (0, far) in [(pair.one, pair.other) for pair in found]
        print(*case, "|", *(f"{count / runs:.1%}" for count in counts), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
