"""The whole of `tree` on simulated species: `python -m benchmarks.collection COUNT [FLAG ...]`.

Each species has four photos of 768 values, into which 64 traits of unequal rates are mixed.
The flags go to `rovebench tree`. Wall time needs a quiet machine.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import rovebench
from benchmarks.trees import measured
from rovebench.phylo.posterior.brownian import random_clock_tree, simulate_traits

TRAITS, WIDTH, PHOTOS = 64, 768, 4


def write_collection(species: int, folder: Path) -> None:
    rng = np.random.default_rng(0)
    taxa = tuple(f"Genus{number}_species" for number in range(species))
    tree = random_clock_tree(taxa, birth_rate=np.log(species / 2), rng=rng)
    traits = simulate_traits(tree, traits=TRAITS, sigma2=1.0, rng=rng).values
    means = (traits / np.arange(1, TRAITS + 1) ** 0.3) @ rng.normal(size=(TRAITS, WIDTH))
    vectors = rng.normal(means.repeat(PHOTOS, axis=0), 3.0).astype(np.float32)
    embeddings = rovebench.Embeddings(vectors, tuple(np.repeat(taxa, PHOTOS).tolist()))
    rovebench.write_embeddings(embeddings, folder / "photos.npz")
    (folder / "true.nwk").write_text(rovebench.format_newick(tree))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_collection(int(sys.argv[1]), folder)
        with measured() as cost:
            command = ["rovebench", "tree", "photos.npz", "--out", "tree", *sys.argv[2:]]
            subprocess.run(command, cwd=folder, check=True)
        print(f"{cost}, {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024:.0f} MB")
        subprocess.run(
            ["rovebench", "compare", "true.nwk", "tree/tree.nwk"], cwd=folder, check=True
        )
