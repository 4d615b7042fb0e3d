"""How often a clade comes back when each species is represented by other specimens."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from rovebench.embeddings import Embeddings, checked_vectors, number_species
from rovebench.phylo.bipartitions import clade_masks
from rovebench.phylo.engines.short_runs import short_runs
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.phylo.rooting import rooted_on
from rovebench.phylo.traits import TraitMatrix
from rovebench.traits.leaves import group_means, group_rows

TraitRule = Callable[[Embeddings], TraitMatrix]


def lone_species(embeddings: Embeddings) -> tuple[str, ...]:
    """Return the species that have one photo."""
    names, species = number_species(embeddings.labels)
    return tuple(names[row] for row in np.flatnonzero(np.bincount(species) == 1))


def can_resample(embeddings: Embeddings) -> bool:
    """Say whether there is a second or later photo to lend to each species that has only one."""
    names, species = number_species(embeddings.labels)
    return len(species) - len(names) >= len(lone_species(embeddings))


def resampled(embeddings: Embeddings, count: int, rng: np.random.Generator) -> Iterator[Embeddings]:
    """Yield bootstrap samples of each species' photos.

    Drawing n - 1 of n photos gives the mean its unbiased variance. A lone photo is moved by the
    deviation of some other species' photo from that species' mean. That photo is one that was not
    drawn, since the traits discount the variation that they are shown.
    """
    names, species = number_species(embeddings.labels)
    vectors = checked_vectors(embeddings.vectors, len(species))
    sizes = np.bincount(species)
    members = group_rows(species)
    means = group_means(vectors, species)
    for _ in range(count):
        drawn = np.concatenate([rng.choice(rows, max(1, len(rows) - 1)) for rows in members])
        sample = vectors[drawn].astype(np.result_type(vectors.dtype, np.float32), copy=False)
        lone = sizes[species[drawn]] == 1
        lenders = rng.choice(np.setdiff1d(np.arange(len(species)), drawn), lone.sum())
        size = sizes[species[lenders], None]
        sample[lone] += (vectors[lenders] - means[species[lenders]]) * np.sqrt(size / (size - 1))
        yield Embeddings(sample, tuple(names[number] for number in species[drawn]))


def specimen_support(
    embeddings: Embeddings,
    clades: Sequence[tuple[str, ...]],
    *,
    traits_of: TraitRule,
    settings: InferenceSettings,
    resamples: int,
    outgroup: Sequence[str] = (),
    on_progress: Callable[[int], None] | None = None,
) -> dict[tuple[str, ...], float]:
    """Return each clade's share of the trees that are inferred from resampled specimens."""
    names, _ = number_species(embeddings.labels)
    places = {name: place for place, name in enumerate(names)}
    masks = {clade: sum(1 << places[name] for name in clade) for clade in clades}
    wanted = set(masks.values())
    # The second number keeps these streams apart from those of the main run's chains.
    for_specimens, for_chains = np.random.default_rng([settings.seed, 1]).spawn(2)
    matrices = map(traits_of, resampled(embeddings, resamples, for_specimens))
    counts: Counter[int] = Counter()
    total = 0
    for done, trees in enumerate(short_runs(matrices, settings, rng=for_chains), start=1):
        for tree in trees:
            rooted = rooted_on(tree, outgroup) if outgroup else tree
            counts.update(wanted.intersection(clade_masks(rooted, places)))
        total += len(trees)
        if on_progress:
            on_progress(done)
    return {clade: counts[mask] / total for clade, mask in masks.items()}
