"""How far to believe support and placements: `python benchmarks/calibration.py DATA [DATA ...]`.

DATA is a dataset's folder with its reference tree, or EMBEDDINGS.npz=REFERENCE.nwk. Tables are
printed as Markdown. Species that are not leaves of the reference are left out.
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import rovebench
from rovebench.embeddings import Embeddings
from rovebench.names import match_names
from rovebench.phylo.engines.distances import trait_distances
from rovebench.phylo.placement.probabilities import branch_probabilities, without_leaf
from rovebench.phylo.tree import Tree
from rovebench.scores.clades import CladeJudge, Verdict
from rovebench.scores.tree_scores import TreeScorer
from rovebench.traits.species import species_traits

EDGES = (0.0, 0.25, 0.5, 0.75, 0.9)


def load(data: str) -> tuple[Embeddings, Tree]:
    if Path(data).is_dir():
        reference = rovebench.read_dataset(data).reference
        if reference is None:
            raise SystemExit(f"{data} has no reference tree.")
        embeddings = rovebench.embed_photos(data)
    else:
        vectors, _, tree = data.partition("=")
        embeddings, reference = rovebench.read_embeddings(vectors), rovebench.read_tree(tree)
    species = match_names(reference.taxa, embeddings.labels)
    rows = np.isin(embeddings.labels, list(species.values()))
    return embeddings.take(rows), reference.pruned(species).renamed(species)


def table(rows: Sequence[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:], ""])


def binned(claimed: np.ndarray, right: np.ndarray) -> Iterator[str]:
    bins = np.digitize(claimed, EDGES) - 1
    for number in range(len(EDGES)):
        hits = right[bins == number]
        yield f"{hits.sum()} of {len(hits)} ({hits.mean():.0%})" if len(hits) else "none"


def support_rows(
    embeddings: Embeddings, reference: Tree, settings: rovebench.InferenceSettings
) -> Iterator[list[str]]:
    """Judge the clades of the tree that a user is shown."""
    started = time.process_time()
    estimate = rovebench.estimate_tree(embeddings, settings)
    seconds = time.process_time() - started
    verdicts = CladeJudge(reference).judge(estimate.tree)
    nodes = verdicts.nodes(Verdict.RECOVERED, Verdict.CONTRADICTED)
    right = np.array([verdicts.of_nodes[node] is Verdict.RECOVERED for node in nodes])
    align = TreeScorer(reference).scores([estimate.tree])["relative_align"]
    print(
        f"{len(reference.taxa)} species, {estimate.effective_traits:.0f} effective traits, "
        f"relative align {align:.3f}, {right.sum()} of {len(right)} clades right, "
        f"{seconds:.0f} CPU-s. {estimate.sample.verdict()}"
    )
    for support in estimate.supports:
        claimed = support.values[nodes]
        brier = ((claimed - right) ** 2).mean()
        yield [support.name, *binned(claimed, right), f"{claimed.mean():.2f}", f"{brier:.3f}"]


def nodes_between(tree: Tree, branches: list[int]) -> np.ndarray:
    """Return the fewest nodes between each branch and any of the given ones."""
    meeting = [[node, *children] for node, children in enumerate(tree.children())]
    steps = np.full(len(tree.parents), len(tree.parents))
    steps[branches] = 0
    for group in (*meeting, *reversed(meeting)):
        steps[group] = np.minimum(steps[group], steps[group].min() + 1)
    return steps


def placement_row(embeddings: Embeddings, reference: Tree) -> list[str]:
    """Place each species on the tree of the others, which alone set lengths and calibration."""
    traits = species_traits(embeddings)
    values = traits.values[[traits.taxa.index(taxon) for taxon in reference.taxa]]
    distances = trait_distances(values)
    trials = []
    for leaf in range(len(values)):
        rest, right = without_leaf(reference, leaf)
        chances = branch_probabilities(rest, np.delete(values, leaf, axis=0), values[[leaf]])[0]
        steps, order = nodes_between(rest, right), np.argsort(-chances)
        credible = order[: np.searchsorted(chances[order].cumsum(), 0.95) + 1]
        nearest = np.delete(distances[leaf], leaf).argmin()
        trials.append(
            [
                *(steps[order[0]] == 0, chances[order[0]], steps[nearest] == 0),
                *((steps == 0).mean(), steps[order[0]], steps[nearest], steps.mean()),
                *(steps[credible].min() == 0, len(credible), len(steps)),
            ]
        )
    hit, claimed, near_hit, luck, off, near_off, luck_off, held, size, branches = np.mean(trials, 0)
    return [
        *(f"{hit:.0%}", f"{claimed:.0%}", f"{near_hit:.0%}", f"{luck:.0%}"),
        *(f"{off:.1f}", f"{near_off:.1f}", f"{luck_off:.1f}"),
        *(f"{held:.0%}", f"{size:.0f} of {branches:.0f}"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--engine", default="native")
    parser.add_argument("--moves", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=("support", "placement"))
    flags = parser.parse_args()
    settings = rovebench.InferenceSettings(engine=flags.engine, moves=flags.moves, seed=flags.seed)

    bins = [f"{low:g} to {high:g}" for low, high in zip(EDGES, (*EDGES[1:], 1), strict=True)]
    support = [["Data", "Support", *bins, "Mean support", "Brier score"]]
    placement = [
        [
            *("Data", "Right branch", "Claimed", "Nearest species", "Chance"),
            *("Nodes off", "Nearest species", "Chance", "In the 95% set", "Branches in it"),
        ]
    ]
    for data in flags.data:
        name, (embeddings, reference) = Path(data.partition("=")[0]).stem, load(data)
        if flags.only != "placement":
            support += [[name, *row] for row in support_rows(embeddings, reference, settings)]
        if flags.only != "support":
            placement.append([name, *placement_row(embeddings, reference)])
    for rows in (support, placement):
        if len(rows) > 1:
            print(f"\n{table(rows)}")


if __name__ == "__main__":
    main()
