"""Which epoch of a training is the one to report. Importing this needs neither SciPy nor faiss."""

from collections.abc import Mapping, Sequence
from random import Random
from typing import TYPE_CHECKING, TypeVar

from rovebench.data.dataset import Dataset, Split
from rovebench.embeddings import Embeddings
from rovebench.errors import InputError
from rovebench.protocols import Protocol

if TYPE_CHECKING:
    from rovebench.phylo.reference import ReferenceMatch
    from rovebench.scores.tree_scores import TreeScorer

Point = TypeVar("Point", bound=Mapping[str, float])

TREE_SCORE = "relative_align"
_RANDOM_TREES = 100  # they only set a scale, which all epochs and trials of a split share


def deciding_score(protocol: Protocol, select_by: str, split: Split) -> tuple[Split, str]:
    """Return the split and the score that choose the epoch which is reported for `split`."""
    return (split, "recall_at_1") if protocol.best_epoch == "each_split" else ("val", select_by)


def merit(point: Mapping[str, float], split: Split, score: str) -> float:
    """Return what choices maximise. Where nothing can be retrieved, the tree score decides."""
    if score != TREE_SCORE and f"{split}_{score}" in point:
        return point[f"{split}_{score}"]
    if f"{split}_{TREE_SCORE}" in point:
        return 1 - point[f"{split}_{TREE_SCORE}"]
    raise InputError(
        f"The {split} split has no {score} to choose an epoch by. Retrieval needs two specimens "
        "of a species, and the tree score a reference that resolves the split's species."
    )


def best_point(curves: Sequence[Point], split: Split, score: str) -> Point:
    """Return the trained epoch with the best score: of equals, the first."""
    trained = (point for point in curves if point["epoch"] > 0)
    return max(trained, key=lambda point: merit(point, split, score))


class EpochScorer:
    """The quick scores of an epoch's embeddings, of any of a dataset's species.

    They include the `relative_align` of the UPGMA tree, if that is to choose the epoch.
    """

    def __init__(self, dataset: Dataset, protocol: Protocol, select_by: str) -> None:
        self._dataset, self._protocol, self._select_by = dataset, protocol, select_by
        self._scorers: dict[tuple[str, ...], TreeScorer] = {}  # each keeps its chance level
        self._matches: dict[tuple[str, ...], ReferenceMatch] = {}

    def __call__(self, embeddings: Embeddings) -> dict[str, float]:
        from rovebench.scores.retrieval import protocol_retrieval

        found = protocol_retrieval(embeddings, self._protocol)
        scores = {name: found[name] for name in ("recall_at_1", "map_at_r") if found}
        if self._select_by == TREE_SCORE or not found:
            scores |= self.tree_score(embeddings)
        return scores

    def tree_score(self, embeddings: Embeddings) -> dict[str, float]:
        """Return nothing if the reference resolves nothing among these species."""
        from rovebench.phylo.engines.distances import trait_distances, upgma
        from rovebench.phylo.reference import match_reference
        from rovebench.scores.tree_scores import TreeScorer
        from rovebench.traits.leaves import leaf_traits

        dataset, protocol = self._dataset, self._protocol
        if dataset.reference is None:
            return {}
        if (species := tuple(dict.fromkeys(embeddings.labels))) not in self._matches:
            self._matches[species] = match_reference(
                dataset.reference, species, protocol=protocol, genera=dataset.genera
            )
        match = self._matches[species]
        if match.tree is None or match.problem:
            return {}
        traits = leaf_traits(embeddings, protocol=protocol, leaf_of=match.leaf_of)
        if traits.taxa not in self._scorers:
            self._scorers[traits.taxa] = TreeScorer(match.tree, random_trees=_RANDOM_TREES)
        # In the order of their names, tied leaves would be joined by genus.
        generator = Random(0)
        order = sorted(range(len(traits.taxa)), key=lambda _: generator.random())
        taxa = tuple(traits.taxa[row] for row in order)
        tree = upgma(taxa, trait_distances(traits.values[order]))
        return {TREE_SCORE: self._scorers[traits.taxa].scores([tree])[TREE_SCORE]}
