"""From embeddings to every score that a protocol defines."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from rovebench.embeddings import Embeddings, checked_vectors
from rovebench.errors import InputError, listing
from rovebench.phylo.engines.inference import TreeEngine, infer_tree
from rovebench.phylo.posterior.sample import TreeSample
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.phylo.reference import match_reference
from rovebench.phylo.tree import Tree
from rovebench.protocols import Protocol
from rovebench.scores.clustering import nmi
from rovebench.scores.held_out import departures
from rovebench.scores.retrieval import (
    queries_without_match,
    retrieval_scores,
    scores_among_other_specimens,
)
from rovebench.scores.tree_scores import TreeScorer
from rovebench.traits.leaves import leaf_traits

logger = logging.getLogger(__name__)

DEFAULT_INFERENCE = InferenceSettings()


@dataclass(frozen=True, eq=False)
class Result:
    """The scores of one set of embeddings. The trees are None if no tree could be scored."""

    scores: dict[str, float]
    sample: TreeSample | None = None
    scored_tree: Tree | None = None  # the summary tree, or the MAP tree if the protocol scores it
    reference: Tree | None = None  # pruned, with its leaves named as in `scored_tree`
    left_out: tuple[str, ...] = ()  # the species that are not in the reference
    undetermined: tuple[str, ...] = ()  # the specimens of no known species, which are in no score
    queries_without_match: int = 0  # the photos that are the only one of their species

    @property
    def converged(self) -> bool | None:
        return None if self.sample is None else self.sample.converged


def evaluate(
    embeddings: Embeddings,
    reference: Tree | None,
    *,
    protocol: Protocol,
    inference: InferenceSettings = DEFAULT_INFERENCE,
    dataset_species: int | None = None,
    genera: Mapping[str, str] | None = None,
    engine: TreeEngine = infer_tree,
) -> Result:
    """Score retrieval and clustering and, given a reference, the tree that the embeddings imply.

    The tree scores are `align`, `align_paper` and `relative_align`, and the same for the summary
    tree with `summary_` in front. They are absent, with a warning, if the reference resolves
    nothing among these species.
    """
    embeddings, undetermined = without_undetermined(embeddings)
    for departure in departures(embeddings):
        logger.warning("These scores are not those of %s. %s", protocol.name, departure)
    vectors, labels = embeddings.vectors, embeddings.labels
    result = partial(
        Result, undetermined=undetermined, queries_without_match=queries_without_match(labels)
    )
    scores = retrieval_scores(vectors, labels) | scores_among_other_specimens(embeddings)
    scores["nmi"] = nmi(vectors, labels, protocol=protocol, dataset_species=dataset_species)
    if reference is None:
        return result(scores)

    match = match_reference(reference, labels, protocol=protocol, genera=genera)
    if match.tree is None or match.problem:
        logger.warning("No tree is scored: %s.", match.problem)
        return result(scores, left_out=match.left_out)

    sample = engine(leaf_traits(embeddings, protocol=protocol, leaf_of=match.leaf_of), inference)
    by_map = protocol.tree_scored == "map"
    scorer = TreeScorer(match.tree)
    scores |= scorer.scores([sample.map_tree] if by_map else sample.trees)
    scores |= _for_summary(scorer.scores([sample.summary_tree]))
    scored_tree = sample.map_tree if by_map else sample.summary_tree
    return result(scores, sample, scored_tree, match.tree, match.left_out)


def without_undetermined(embeddings: Embeddings) -> tuple[Embeddings, tuple[str, ...]]:
    """Also return the specimens that are left out, which a warning names."""
    embeddings = embeddings.settled()
    determined = embeddings.is_determined()
    if determined.all():
        return embeddings, ()
    if not determined.any():
        raise InputError("Every specimen is undetermined, so nothing can be scored. Name species.")
    checked_vectors(embeddings.vectors, len(determined))  # while rows have the user's numbers
    names = tuple(
        dict.fromkeys(map(embeddings.specimen_name, np.flatnonzero(~determined).tolist()))
    )
    logger.warning(
        "Specimens labelled %s are undetermined, and left out of the scores: %s. To keep "
        "them as species, embed them with `names: as-written` in dataset.yaml.",
        *(listing(map(repr, embeddings.undetermined_labels()), 5), listing(names)),
    )
    return embeddings.take(determined), names


def random_tree_scores(
    reference: Tree,
    species: Iterable[str],
    *,
    protocol: Protocol,
    genera: Mapping[str, str] | None = None,
) -> dict[str, float]:
    """Return the tree scores that `evaluate` would give to random trees, or none if it has none."""
    match = match_reference(reference, species, protocol=protocol, genera=genera)
    if match.tree is None or match.problem:
        return {}
    scores = TreeScorer(match.tree).scores_by_chance()
    return scores | _for_summary(scores)


def _for_summary(scores: Mapping[str, float]) -> dict[str, float]:
    return {f"summary_{name}": value for name, value in scores.items()}
