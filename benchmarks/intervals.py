"""Check the leaderboard's intervals: `python benchmarks/intervals.py [COLLECTIONS]`.

One fixed method embeds many simulated collections of the same species. The spread of its scores
between them is what the resamples of a single collection must estimate. Times are CPU seconds;
set OMP_NUM_THREADS=1 so that idle threads are not counted.
"""

import itertools
import sys
import time

import numpy as np

from rovebench.embeddings import Embeddings
from rovebench.phylo.io.tree_files import format_newick, parse_newick
from rovebench.phylo.posterior.brownian import random_clock_tree, simulate_traits
from rovebench.protocols import STANDARD_1
from rovebench.scores.evaluation import evaluate
from rovebench_leaderboard.forms import Definition, filled
from rovebench_leaderboard.scoring import Scorer, Seed
from rovebench_leaderboard.statistics import difference, estimate


class World:
    """Species whose means have drifted along a tree, and photos scattered around them."""

    def __init__(self, species: int, photos: int, *, width: int, resamples: int) -> None:
        self._rng = np.random.default_rng(0)
        taxa = tuple(f"Genus{number}" for number in range(species))
        tree = random_clock_tree(taxa, birth_rate=1.0, rng=self._rng)
        means = simulate_traits(tree, traits=width, sigma2=1.0, rng=self._rng).values
        self._means, self.labels = means.repeat(photos, axis=0), np.repeat(taxa, photos).tolist()
        listed = [
            {"id": str(row), "species": name, "digest": "0" * 64}
            for row, name in enumerate(self.labels)
        ]
        fields = {"name": "world", "protocol": STANDARD_1.name, "dataset": "", "photos": listed}
        fields |= {"fingerprint": "0" * 64, "splits": {"test": taxa}, "dataset_species": species}
        fields |= {"reference": format_newick(tree), "resamples": resamples}
        self.definition = filled(Definition, fields)

    def collection(self) -> Seed:
        return Seed("collection", self._means + self._rng.normal(0, 1.5, self._means.shape))


def coverage(collections: int) -> None:
    world = World(10, 10, width=16, resamples=20)
    scorer = Scorer(world.definition)
    found = [scorer.score([world.collection()], deterministic=True) for _ in range(collections)]
    for name in ("relative_align", "recall_at_1", "map_at_r", "nmi"):
        spreads = [scores.spreads[name] for scores in found]
        means = np.array([spread.mean for spread in spreads])
        estimated = np.sqrt(np.mean([np.var(spread.resampled, ddof=1) for spread in spreads]))
        intervals = [estimate(name, spread) for spread in spreads]
        covered = np.mean([each.low <= means.mean() <= each.high for each in intervals])
        pairs = itertools.combinations(spreads, 2)
        apart = np.mean([difference(name, *pair).better != "tied" for pair in pairs])
        print(
            f"{name}: mean {means.mean():.3f}, sd {means.std(ddof=1):.3f}, estimated "
            f"{estimated:.3f}; covered {covered:.0%}; wrongly told apart {apart:.1%}"
        )


def cost() -> None:
    world = World(30, 40, width=128, resamples=50)
    seed, reference = world.collection(), parse_newick(world.definition.reference)
    started = time.process_time()
    evaluate(Embeddings(seed.vectors, tuple(world.labels)), reference, protocol=STANDARD_1)
    plain = time.process_time() - started
    Scorer(world.definition).score([seed], deterministic=True)
    whole = time.process_time() - started - plain
    print(f"One seed: {whole:.1f} s, {whole / plain:.1f} times the {plain:.1f} s of evaluate")


if __name__ == "__main__":
    coverage(int(sys.argv[1]) if sys.argv[1:] else 60)
    cost()
