"""Scoring an entry's embeddings: whole, and on each resample of the specimens."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from rovebench.embeddings import Embeddings
from rovebench.errors import InputError, listing
from rovebench.files import naming
from rovebench.phylo.engines.short_runs import RunLength, short_run
from rovebench.phylo.io.tree_files import format_newick, parse_newick
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.phylo.posterior.summaries import summarise
from rovebench.phylo.reference import match_reference
from rovebench.phylo.traits import TraitMatrix
from rovebench.phylo.tree import Tree
from rovebench.protocols import protocol_named
from rovebench.scores.clustering import nmi
from rovebench.scores.evaluation import evaluate
from rovebench.scores.ranking import Spread
from rovebench.scores.retrieval import retrieval_scores
from rovebench.scores.tree_scores import TreeScorer
from rovebench.traits.leaves import leaf_traits
from rovebench_leaderboard.forms import Definition, Fold
from rovebench_leaderboard.resampling import half_sample
from rovebench_leaderboard.views import SCORES, SeedScores

MOST_LEAVES = 500

# Stored entries are paired on the trees that exactly this run gives.
_ON_A_RESAMPLE = RunLength(chains=4, cooling=200, settling=0, draws=50, thinning=4)


class Scores(BaseModel):
    per_seed: list[SeedScores]
    spreads: dict[str, Spread]


@dataclass(frozen=True)
class Seed:
    name: str
    vectors: NDArray[np.floating]  # in the order of the benchmark's photos


class Scorer:
    """Scores embeddings on one benchmark, and refuses a benchmark that could score none."""

    def __init__(self, definition: Definition) -> None:
        _check_photos(definition)
        self._definition, self._protocol = definition, protocol_named(definition.protocol)
        self._labels = tuple(photo.species for photo in definition.photos)
        named = definition.specimens if isinstance(definition, Fold) else {}
        self._specimens = tuple(named.get(p.id, "") for p in definition.photos) if named else None
        self._species = definition.dataset_species
        with naming("The reference"):
            # Stored entries were scored on the leaves that exactly these spellings match.
            self._whole_tree = replace(parse_newick(definition.reference), as_written=True)
        match = match_reference(
            self._whole_tree, self._labels, protocol=self._protocol, genera=definition.genera
        )
        if match.tree is None or match.problem:
            raise InputError(f"The test split gets no tree score: {match.problem}.")
        if len(match.tree.taxa) > MOST_LEAVES:
            raise InputError(
                f"The test split has {len(match.tree.taxa):,} leaves, more than the limit of "
                f"{MOST_LEAVES}. Hold out fewer species."
            )
        self.reference, self._leaf_of = match.tree, match.leaf_of

    @cached_property
    def _tree_scorer(self) -> TreeScorer:
        return TreeScorer(self.reference)

    @cached_property
    def chance(self) -> dict[str, float]:
        """The scores of random trees."""
        scores = self._tree_scorer.scores_by_chance()
        return {name: scores[name] for name in SCORES if name in scores}

    def score(self, seeds: Iterable[Seed], *, deterministic: bool) -> Scores:
        halves = [half_sample(self._labels, n) for n in range(self._definition.resamples)]
        can_retrieve = all(len({self._labels[row] for row in rows}) < len(rows) for rows in halves)
        per_seed, resampled = [], []
        for place, seed in enumerate(seeds):
            with naming(seed.name):
                per_seed.append(self.whole(seed, place))
            found = []
            for number, rows in enumerate(halves):
                half = Embeddings(seed.vectors[rows], tuple(self._labels[row] for row in rows))
                scores = self._tree_scores(half, number)
                found.append(scores | (self._neighbour_scores(half) if can_retrieve else {}))
            resampled.append(found)
        spreads = {
            name: Spread.of(
                [seed.scores[name] for seed in per_seed],
                [[scores[name] for scores in found if name in scores] for found in resampled],
                deterministic=deterministic,
            )
            for name in SCORES
        }
        return Scores(per_seed=per_seed, spreads=spreads)

    def whole(self, seed: Seed, place: int) -> SeedScores:
        """Score as a sweep scores its trial of the seed `place`, with the protocol's own engine."""
        moves = self._definition.tree_moves
        result = evaluate(
            # The benchmark chose these species.
            Embeddings(seed.vectors, self._labels, specimens=self._specimens, undetermined=()),
            self._whole_tree,
            protocol=self._protocol,
            inference=InferenceSettings(engine="native", seed=place, moves=moves, threads=1),
            dataset_species=self._species,
            genera=self._definition.genera,
        )
        found = result.scores
        return SeedScores(
            name=seed.name,
            scores={name: found[name] for name in SCORES if name in found},
            errors={name: found[f"{name}_error"] for name in SCORES if f"{name}_error" in found},
            converged=bool(result.converged),
            tree=format_newick(cast(Tree, result.scored_tree)),
        )

    def _neighbour_scores(self, half: Embeddings) -> dict[str, float]:
        clustering = nmi(
            half.vectors, half.labels, protocol=self._protocol, dataset_species=self._species
        )
        return retrieval_scores(half.vectors, half.labels) | {"nmi": clustering}

    def _tree_scores(self, half: Embeddings, number: int) -> dict[str, float]:
        traits = leaf_traits(half, protocol=self._protocol, leaf_of=self._leaf_of)
        return self._tree_scorer.scores(self._short_run(traits, number))

    def _short_run(self, traits: TraitMatrix, number: int) -> Sequence[Tree]:
        """Sample briefly. Only the spread over resamples is used, and noise can only widen it."""
        if not np.ptp(traits.values, axis=0).any():
            return self._tree_scorer.random_trees  # with no data, the posterior is the prior
        settings = InferenceSettings(seed=number, threads=1)
        draws = short_run(traits, settings, _ON_A_RESAMPLE)
        if self._protocol.tree_scored == "map":
            return [summarise(draws, settings, moves=0, seconds=0).map_tree]
        return [draws.tree(draw) for draw in range(len(draws))]


def _check_photos(definition: Definition) -> None:
    ids = Counter(photo.id for photo in definition.photos)
    if repeated := [name for name, count in ids.items() if count > 1]:
        raise InputError(f"These photos are listed twice: {listing(repeated)}. List each once.")
    species = Counter(photo.species for photo in definition.photos)
    if odd := species.keys() ^ set(definition.splits.get("test", ())):
        raise InputError(
            f"The photos and the test split differ in {listing(sorted(odd))}. "
            "List the photos of all test species, and no others."
        )
    if definition.dataset_species < len(species):
        raise InputError(f"dataset_species must be at least the {len(species)} test species.")
    if max(species.values(), default=0) < 2 and not isinstance(definition, Fold):
        raise InputError(
            "No test species has two photos, so there is nothing to retrieve. Register it under "
            "standard-2, which needs only one."
        )
