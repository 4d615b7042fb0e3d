"""Recall at k and MAP@R: do a photo's nearest neighbours show the same species?"""

from collections.abc import Iterable, Iterator

import faiss
import numpy as np
from numpy.typing import ArrayLike, NDArray

from rovebench.embeddings import checked_vectors, number_species
from rovebench.errors import InputError
from rovebench.scores.vectors import faiss_has_gpu, for_faiss

RECALL_DEPTHS = (1, 2, 4, 8)

_NEIGHBOURS_AT_ONCE = 2**21
_GPU_MOST_NEIGHBOURS = 2048


def retrieval_scores(vectors: ArrayLike, labels: Iterable[object]) -> dict[str, float]:
    """Return `recall_at_1`, `_2`, `_4`, `_8` and `map_at_r`, by exact Euclidean search.

    Every photo is a query, except the only photo of a species, which is just a neighbour.
    """
    _, species = number_species(labels)
    points = for_faiss(checked_vectors(vectors, len(species)))
    relatives = np.bincount(species)[species] - 1
    queries = np.flatnonzero(relatives)
    if not len(queries):
        raise InputError(
            "No species has two photos, so there is nothing to retrieve. "
            "Give one row for each photo, labelled with its species."
        )

    totals = dict.fromkeys([*(f"recall_at_{k}" for k in RECALL_DEPTHS), "map_at_r"], 0.0)
    depths = np.clip(relatives, max(RECALL_DEPTHS), None).clip(None, len(points) - 1)
    for batch, neighbours in _nearest_others(points, queries, depths):
        hits = species[neighbours] == species[batch, None]
        for k in RECALL_DEPTHS:
            totals[f"recall_at_{k}"] += hits[:, :k].any(axis=1).sum()
        ranks = np.arange(1, hits.shape[1] + 1)
        hits &= ranks <= relatives[batch, None]
        precisions = (hits * hits.cumsum(axis=1) / ranks).sum(axis=1)
        totals["map_at_r"] += (precisions / relatives[batch]).sum()
    return {name: float(total / len(queries)) for name, total in totals.items()}


def _nearest_others(
    points: NDArray[np.float32], queries: NDArray[np.intp], depths: NDArray[np.intp]
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.int64]]]:
    """Yield batches of queries, each with at least its `depths` nearest other points in order."""
    index = faiss.IndexFlatL2(points.shape[1])
    index.add(points)
    fastest = faiss.index_cpu_to_all_gpus(index, ngpu=1) if faiss_has_gpu() else index

    # Deepest first, so that one large species does not make every search a deep one.
    waiting = queries[np.argsort(-depths[queries], kind="stable")]
    while len(waiting):
        wanted = int(depths[waiting[0]]) + 1
        batch, waiting = np.split(waiting, [max(1, _NEIGHBOURS_AT_ONCE // wanted)])
        searcher = index if wanted > _GPU_MOST_NEIGHBOURS else fastest
        _, found = searcher.search(points[batch], wanted)
        # Among exact duplicates a photo need not come first, or appear at all.
        others = found != batch[:, None]
        others[others.all(axis=1), -1] = False
        yield batch, found[others].reshape(len(batch), wanted - 1)
