"""Support on simulated data, where the truth is known: `python benchmarks/support.py [RUNS]`."""

import logging
import sys

import numpy as np

import rovebench
from benchmarks.calibration import EDGES, binned, table
from rovebench.phylo.posterior.summaries import clade_names
from tests.traits.simulated import NOISES, evolved, noise

SETTINGS = rovebench.InferenceSettings(moves=40_000, chains=2)
RESAMPLES = 30


def noise_row(name: str, runs: int) -> list[str]:
    signals = sure = 0
    for seed in range(runs):
        estimate = rovebench.estimate_tree(noise(name, seed), SETTINGS, resamples=RESAMPLES)
        signals += bool(estimate.signal and estimate.signal.found)
        posterior = [clade.probability for clade in estimate.sample.clades]
        sure += max(*posterior, *estimate.specimen_support.values()) >= 0.95
    return [name, f"{signals} of {runs}", f"{sure} of {runs}"]


def evolved_rows(runs: int) -> list[list[str]]:
    claims: dict[str, list[tuple[float, bool]]] = {}
    worth = []
    for seed in range(runs):
        tree, embeddings = evolved(seed)
        estimate = rovebench.estimate_tree(embeddings, SETTINGS, resamples=RESAMPLES)
        true = set(clade_names(tree))
        right = [clade in true for clade in clade_names(estimate.tree)[:-1]]
        worth.append(estimate.effective_traits)
        for support in estimate.supports:
            claimed = support.values[len(tree.taxa) : -1]
            claims.setdefault(support.name, []).extend(zip(claimed, right, strict=True))
    print(f"Effective traits: median {np.median(worth):.0f}")
    columns = {name: [*map(np.array, zip(*pairs, strict=True))] for name, pairs in claims.items()}
    return [
        [name, *binned(claimed, right), f"{claimed.mean():.0%}", f"{right.mean():.0%}"]
        for name, (claimed, right) in columns.items()
    ]


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    count = int(sys.argv[1]) if sys.argv[1:] else 40
    bands = [f"From {edge}" for edge in EDGES]
    print(table([["Support", *bands, "Claimed", "Right"], *evolved_rows(count)]))
    rows = [noise_row(name, count) for name in NOISES]
    print(table([["Noise", "Signal found", "A clade at 0.95"], *rows]))
