"""What `rovebench tree` prints when it is done."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rovebench.cli.output import stdout
from rovebench.errors import listing
from rovebench.phylo.constraints import constrained_nodes
from rovebench.traits.estimate import TreeEstimate

STRONG = 0.95
MOST_PLACEMENTS = 20
_MEASURES = {"specimens": "specimen support", "posterior": "posterior probability"}


def print_outcome(estimate: TreeEstimate, out: Path) -> None:
    lines = [*_inferred(estimate, out), *_placed(estimate, out)]
    if estimate.outgroup:
        doubt = ", which is not a clade" if estimate.intruders else ""
        lines.insert(1, f"Rooted on {listing(estimate.outgroup, 5)}{doubt}.")
    if (counts := estimate.counts())["specimens"]:
        views = f", in {len(counts['views'])} views" if len(counts["views"] or ()) > 1 else ""
        photos = f"{counts['photos']} photos of " if counts["photos"] else ""
        lines.insert(0, f"{photos}{counts['specimens']} specimens{views}.")
    if estimate.selection and (lost := estimate.selection.lost_species):
        lines.append(f"Missing, with no readable photo: {listing(lost)}.")
    labels = f", labelled with {_MEASURES[estimate.supports[0].name]}" if estimate.supports else ""
    lines += [f"Tree{labels}: {out / 'tree.nwk'}", f"Report: {out / 'report.html'}"]
    stdout.print("\n".join([*estimate.doubts(), *lines]), soft_wrap=True)


def _inferred(estimate: TreeEstimate, out: Path) -> Iterator[str]:
    taxa, traits = estimate.traits.values.shape
    if sample := estimate.sample:
        verdict = sample.verdict()
        if estimate.supports and not sample.moves:
            verdict = "One tree, made without sampling."
        yield f"{taxa} taxa, {traits} traits, {sample.seconds:.1f} s. {verdict}"
        if worth := estimate.effective_traits:
            yield f"The data are worth about {worth:.0f} independent traits."
    if given := constrained_nodes(estimate.tree, estimate.traits.constraint).sum():
        yield f"Clades that the constraint gave, which get no support: {given}."
    for support in estimate.supports:
        values = support.values[~np.isnan(support.values)]
        if len(values):
            yield (
                f"{(values >= STRONG).sum()} of {len(values)} clades have a "
                f"{_MEASURES[support.name]} of {STRONG} or more."
            )
    if estimate.supports:
        if estimate.embeddings is not None and not estimate.is_measured:
            yield "Support is for likeness in the photos: a clade can have much and still be wrong."
        yield f"For FigTree: {out / 'support.tree'}"


def _placed(estimate: TreeEstimate, out: Path) -> Iterator[str]:
    if not (new := len(estimate.placements)):
        return
    specimens = sum(placement.specimen is not None for placement in estimate.placements)
    kinds = {"tips" if estimate.tips.by else "species": new - specimens}
    kinds["undetermined specimen" + "s" * (specimens > 1)] = specimens
    what = " and ".join(f"{count} {kind}" for kind, count in kinds.items() if count)
    tree = "that tree" if estimate.sample else f"a tree of {len(estimate.tree.taxa) - new}"
    yield f"Placed {what} on {tree}."
    for placement in estimate.placements[:MOST_PLACEMENTS]:
        best = placement.branches[0]
        yield f"  {placement.species}: beside {listing(best.taxa, 3)} ({best.probability:.2f})"
    if new > MOST_PLACEMENTS:
        yield f"  and {new - MOST_PLACEMENTS} more"
    yield f"Each likely branch, with its probability: {out / 'placements.csv'}"
