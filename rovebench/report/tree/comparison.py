"""An estimated tree beside a reference that may have other leaves."""

from dataclasses import dataclass, replace

import numpy as np

from rovebench.data.dataset import PhotoSet
from rovebench.names import match_names
from rovebench.phylo.bipartitions import node_masks
from rovebench.phylo.tree import Tree
from rovebench.report.figures.tanglegram import tanglegram_svg
from rovebench.report.tree.figure import percent, warning_of
from rovebench.scores.clades import CladeJudge, Verdict, place_species
from rovebench.traits.estimate import TreeEstimate


@dataclass(frozen=True)
class ReferenceClade:
    taxa: tuple[str, ...]
    support: str  # as the tree's figure gives it; empty if there is none


@dataclass(frozen=True)
class FaceToFace:
    svg: str
    shared: int  # species
    recovered: list[ReferenceClade]
    missed: list[ReferenceClade]
    not_in_reference: tuple[str, ...]
    placed_by_genus: int  # species


def face_to_face(
    estimate: TreeEstimate, reference: Tree, photos: PhotoSet | None
) -> FaceToFace | str:
    """Return the comparison, or the reason why there is none."""
    tree, tips = estimate.tree, estimate.tips
    stand_ins = tips.stand_ins(reference, photos.genera if photos else None)
    match = place_species(reference, tips.species, stand_ins)
    if match.problem or match.tree is None:
        return str(match.problem)
    known, inferred = match.tree, tree.pruned(match.leaf_of)
    places = {taxon: leaf for leaf, taxon in enumerate(known.taxa)}
    # A clade's support does not carry over to what is left of it in a pruned tree.
    supports = () if match.left_out else estimate.supports
    nodes = [*np.argsort([places[taxon] for taxon in inferred.taxa])]
    nodes += range(len(nodes), len(inferred.parents))
    inferred = Tree(known.taxa, inferred.parents[nodes])
    if supports:  # rounded down, as in the figure of the tree
        inferred = replace(inferred, support=np.floor(100 * supports[0].values + 1e-6) / 100)

    everything = (1 << len(places)) - 1
    node_of = {mask: node for node, mask in enumerate(node_masks(inferred))}
    masks, sought = node_masks(known), CladeJudge(inferred).judge(known)

    def clades(*verdicts: Verdict) -> list[ReferenceClade]:
        listed = []
        for mask in sorted((masks[node] for node in sought.nodes(*verdicts)), key=int.bit_count):
            taxa = tuple(sorted(taxon for taxon, bit in places.items() if mask >> bit & 1))
            node = node_of.get(mask, node_of.get(mask ^ everything))
            values = [] if node is None else [support.values[node] for support in supports]
            listed.append(ReferenceClade(taxa, "/".join(map(percent, values))))
        return listed

    own = {
        *match_names(places, reference.taxa),
        *match_names(tips.species.values(), reference.taxa),
    }
    return FaceToFace(
        svg=tanglegram_svg(known, inferred, warning=warning_of(estimate)),
        shared=len(places),
        recovered=clades(Verdict.RECOVERED),
        missed=clades(Verdict.CONTRADICTED, Verdict.UNDECIDED),
        not_in_reference=match.left_out,
        placed_by_genus=len({tips.species[tip] for tip in places if tip not in own} - own),
    )
