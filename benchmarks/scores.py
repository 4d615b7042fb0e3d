"""Measure the scores: `python benchmarks/scores.py [align] [files] [embeddings]`.

Times are CPU seconds; set OMP_NUM_THREADS=1 so that idle threads are not counted.
"""

import argparse
import json
import resource
import sys
import time
from collections.abc import Callable
from random import Random
from typing import TypeVar

import dendropy
import numpy as np
from scipy.optimize import linear_sum_assignment

from rovebench.phylo.bipartitions import Reference
from rovebench.phylo.io.tree_files import format_newick, parse_newick
from rovebench.phylo.tree import Tree
from rovebench.protocols import STANDARD_1
from rovebench.scores.chance import yule_tree
from rovebench.scores.clustering import nmi
from rovebench.scores.retrieval import retrieval_scores
from rovebench.scores.tree_distances import align, align_paper
from rovebench.scores.vectors import faiss_has_gpu

Value = TypeVar("Value")


def timed(work: Callable[[], Value], *, repeats: int = 1) -> tuple[float, Value]:
    start = time.process_time()
    values = [work() for _ in range(repeats)]
    return (time.process_time() - start) / repeats, values[0]


def align_paper_with_sets(reference: Tree, tree: Tree) -> float:
    """The baseline: the paper's definition, with Python sets for each pair of clades."""

    def sides(source: Tree) -> list[tuple[set[str], set[str]]]:
        taxa = np.array(source.taxa)
        rows = source.membership()[len(taxa) : -1]
        return [(set(taxa[row].tolist()), set(taxa[~row].tolist())) for row in rows]

    def jaccard(first: set[str], second: set[str]) -> float:
        return len(first & second) / len(first | second)

    columns = sides(tree)
    costs = np.array(
        [
            [
                1 - max(min(jaccard(a, c), jaccard(b, d)), min(jaccard(a, d), jaccard(b, c)))
                for c, d in columns
            ]
            for a, b in sides(reference)
        ]
    )
    return float(costs[linear_sum_assignment(costs)].sum())


def measure_align() -> dict[str, float]:
    """Score two unrelated trees of 215 leaves, the reference's preparation included."""
    generator = Random(0)
    taxa = [f"t{number}" for number in range(215)]
    reference, tree = yule_tree(taxa, generator), yule_tree(taxa, generator)
    baseline, expected = timed(lambda: align_paper_with_sets(reference, tree))
    paper, score = timed(lambda: align_paper(Reference.of(reference), [tree]), repeats=100)
    standard, _ = timed(lambda: align(Reference.of(reference), [tree]), repeats=100)
    if abs(score[0] - expected) > 1e-9:
        sys.exit(f"align_paper is {score[0]}, but the baseline gives {expected}")
    return {
        "align_ms": 1000 * standard,
        "align_paper_ms": 1000 * paper,
        "baseline_ms": 1000 * baseline,
        "speedup": baseline / paper,
    }


def measure_files() -> dict[str, float]:
    """Read a tree of 10,000 leaves, beside DendroPy alone."""
    text = format_newick(yule_tree([f"t{number}" for number in range(10_000)], Random(0)))
    baseline, _ = timed(lambda: dendropy.Tree.get(data=text, schema="newick"))
    seconds, _ = timed(lambda: parse_newick(text))
    return {"seconds": seconds, "baseline_seconds": baseline, "speedup": baseline / seconds}


def measure_embeddings() -> dict[str, float]:
    """Score 100,000 x 128 embeddings of 215 species. The baseline is a full distance matrix."""
    generator = np.random.default_rng(0)
    labels = generator.integers(215, size=100_000)
    vectors = generator.standard_normal((len(labels), 128), dtype=np.float32)
    vectors += 0.5 * generator.standard_normal((215, 128), dtype=np.float32)[labels]
    retrieval_seconds, scores = timed(lambda: retrieval_scores(vectors, labels))
    nmi_seconds, scores["nmi"] = timed(lambda: nmi(vectors, labels, protocol=STANDARD_1))
    unit = 1 if sys.platform == "darwin" else 1024
    return {
        **scores,
        "retrieval_seconds": retrieval_seconds,
        "nmi_seconds": nmi_seconds,
        "peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9,
        "distance_matrix_gb": len(labels) ** 2 * vectors.itemsize / 1e9,
        "gpu": faiss_has_gpu(),
    }


def main() -> None:
    cases = {"align": measure_align, "files": measure_files, "embeddings": measure_embeddings}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(cases)}; all by default")
    chosen = parser.parse_args().cases or list(cases)
    if unknown := set(chosen) - set(cases):
        parser.error(f"unknown cases: {', '.join(sorted(unknown))}")
    print(json.dumps({name: cases[name]() for name in chosen}, indent=2))


if __name__ == "__main__":
    main()
