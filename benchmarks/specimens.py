"""What specimens, views and sexes change, for docs/specimens.md.

python benchmarks/specimens.py EMBEDDINGS.npz REFERENCE.nwk
"""

import logging
import sys
from dataclasses import replace

import numpy as np

from rovebench import Embeddings, InferenceSettings, estimate_tree, read_embeddings, read_tree
from rovebench.data.rows import embeddings_where
from rovebench.embeddings import number_species
from rovebench.phylo.bipartitions import Reference, split_masks
from rovebench.phylo.tree import Tree
from rovebench.scores.chance import random_trees
from rovebench.scores.neighbours import Specimens
from rovebench.scores.suspects import find_mislabelled
from rovebench.scores.tree_distances import align
from rovebench.traits.groups import first_rows, number_specimens, number_views

ENGINES = ("upgma", "nj")
SEEDS = range(3)


def tree_of(embeddings: Embeddings, engine: str) -> Tree:
    return estimate_tree(embeddings, InferenceSettings(engine=engine), resamples=0).tree


def as_photos(embeddings: Embeddings) -> Embeddings:
    return replace(embeddings, specimens=None, views=None, columns={})


def views(embeddings: Embeddings, reference: Tree) -> None:
    known = Reference.of(reference)
    chance = align(known, random_trees(known.places)).mean()
    species, view = number_species(embeddings.labels)[1], number_views(embeddings)

    def thinned(seed: int, first: float, second: float) -> Embeddings:
        luck = np.random.default_rng(seed).random(species.max() + 1)[species]
        return embeddings.take(np.where(view == 0, luck >= first, luck < 1 - second))

    cases = {
        "All photos": [embeddings],
        "30% of species lack the second view": [thinned(seed, 0, 0.3) for seed in SEEDS],
        "25% lack the first, and 25% the second": [thinned(seed, 0.25, 0.25) for seed in SEEDS],
        **{
            f"Only {name}": [embeddings_where(embeddings, {"view": name})]
            for name in dict.fromkeys(embeddings.views or ())
        },
    }
    print("Relative align: joined by upgma and nj, then averaged by upgma and nj")
    for title, sets in cases.items():
        scores = [
            align(known, [tree_of(each, engine) for each in version]).mean() / chance
            for version in (sets, [*map(as_photos, sets)])
            for engine in ENGINES
        ]
        print(f"| {title} |", " | ".join(f"{score:.3f}" for score in scores), "|", flush=True)


def sexes(embeddings: Embeddings) -> None:
    males, females = (embeddings_where(embeddings, {"sex": sex}) for sex in ("male", "female"))
    both = sorted({*males.labels} & {*females.labels})
    places = {name: place for place, name in enumerate(both)}
    for engine in ENGINES:
        one, other = (
            set(split_masks(tree_of(sex.take(np.isin(sex.labels, both)), engine), places))
            for sex in (males, females)
        )
        print(f"{engine}: the sexes of {len(both)} species share {len(one & other)} of {len(one)}")


def placing(embeddings: Embeddings) -> None:
    """Take the name off one specimen of every third species that has others."""
    species, specimens = number_species(embeddings.labels)[1], number_specimens(embeddings)
    species_of = species[first_rows(specimens)]
    rng = np.random.default_rng(0)
    hidden = [
        rng.choice(np.flatnonzero(species_of == each))
        for each in np.flatnonzero(np.bincount(species_of) > 1)[::3]
    ]
    labels = np.where(np.isin(specimens, hidden), "indet.", embeddings.labels)
    nameless = replace(embeddings, labels=tuple(labels.tolist()), undetermined=None)
    truth = dict(zip(embeddings.specimens or (), embeddings.labels, strict=True))
    placed = estimate_tree(nameless, InferenceSettings(engine="nj"), resamples=0).placements
    right = [each.branches[0].taxa == (truth[each.specimen or ""],) for each in placed]
    claimed = np.mean([each.branches[0].probability for each in placed])
    print(f"On their species' branch: {sum(right)} of {len(placed)}; claimed {claimed:.0%}")


def main(file: str, reference: str) -> None:
    logging.disable(logging.WARNING)
    embeddings = read_embeddings(file)
    views(embeddings, read_tree(reference))
    sexes(embeddings)
    placing(embeddings)
    for title, version in [("specimens", embeddings), ("photos", as_photos(embeddings))]:
        print(f"Flagged as mislabelled, as {title}: {len(find_mislabelled(Specimens.of(version)))}")


if __name__ == "__main__":
    main(*sys.argv[1:])
