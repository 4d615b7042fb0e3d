"""Trees and samples as JSON that gives back the same bits. Newick would renumber the nodes."""

import operator
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from rovebench.errors import InputError
from rovebench.phylo.io.newick import require_distinct
from rovebench.phylo.posterior.convergence import Diagnostics
from rovebench.phylo.posterior.sample import Clade, Trace, TreeSample
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.phylo.tree import Tree

Numbers = Annotated[list[float | None], Field(fail_fast=True)]  # NaN is written as null


def _listed(values: NDArray[np.float64] | None) -> list[float | None] | None:
    return None if values is None else values.tolist()


def _array(values: Numbers | None) -> NDArray[np.float64] | None:
    return None if values is None else np.array(values, dtype=np.float64)


class TreeRecord(BaseModel):
    """A tree whose first nodes are the taxa, and whose nodes come before their parents."""

    taxa: list[str] = Field(fail_fast=True, description="Empty if they are the sample's.")
    parents: list[Annotated[int, Field(ge=-1, lt=2**31)]] = Field(
        fail_fast=True, description="Of each node; -1 for the root, which is last."
    )
    lengths: Numbers | None = None
    support: Numbers | None = None
    as_written: bool = Field(
        default=False,
        exclude_if=operator.not_,
        description="Whether a reference matches only names with the same authorship.",
    )

    @classmethod
    def of(cls, tree: Tree, shared_taxa: tuple[str, ...] = ()) -> Self:
        return cls(
            taxa=[] if tree.taxa == shared_taxa else list(tree.taxa),
            parents=tree.parents.tolist(),
            lengths=_listed(tree.lengths),
            support=_listed(tree.support),
            as_written=tree.as_written,
        )

    def tree(self, shared_taxa: tuple[str, ...] = ()) -> Tree:
        parents = np.array(self.parents, dtype=np.int64)
        taxa = tuple(self.taxa) or shared_taxa
        return Tree(taxa, parents, _array(self.lengths), _array(self.support), self.as_written)

    def checked_tree(self) -> Tree:
        """Return the tree of a record that someone else has made."""
        tree = self.tree()
        leaves, nodes, above = len(tree.taxa), len(tree.parents), tree.parents[:-1]
        is_tree = (
            0 < leaves <= nodes
            and tree.parents[-1] == -1
            and ((above > np.arange(nodes - 1)) & (above >= leaves) & (above < nodes)).all()
            and (np.bincount(above, minlength=nodes)[leaves:] >= 2).all()
            and all(len(row) == nodes for row in (tree.lengths, tree.support) if row is not None)
        )
        if not is_tree:
            raise InputError("These arrays do not form a tree. Send the tree as Newick.")
        require_distinct(tree.taxa)
        return tree


class SampleRecord(BaseModel):
    """The trees drawn, their summaries, and whether the chains converged."""

    format_version: Literal[1] = 1
    taxa: tuple[str, ...]
    converged: bool
    moves: int
    seconds: float
    settings: InferenceSettings | None
    diagnostics: Diagnostics | None
    map_probability: float | None
    clades: tuple[Clade, ...]
    summary_tree: TreeRecord
    map_tree: TreeRecord
    majority_tree: TreeRecord | None
    trees: list[TreeRecord]
    trace: dict[str, list[Numbers]] | None = Field(description="Each is chains x draws.")

    @classmethod
    def of(cls, sample: TreeSample) -> Self:
        taxa, trace = sample.taxa, sample.trace
        changed = {
            "summary_tree": TreeRecord.of(sample.summary_tree, taxa),
            "map_tree": TreeRecord.of(sample.map_tree, taxa),
            "majority_tree": sample.majority_tree and TreeRecord.of(sample.majority_tree, taxa),
            "trees": [TreeRecord.of(tree, taxa) for tree in sample.trees],
            "trace": trace and {name: rows.tolist() for name, rows in vars(trace).items()},
        }
        return cls.model_validate(vars(sample) | changed)

    def sample(self) -> TreeSample:
        taxa = self.taxa
        trace = {name: np.array(rows, np.float64) for name, rows in (self.trace or {}).items()}
        return TreeSample(
            taxa=taxa,
            trees=tuple(record.tree(taxa) for record in self.trees),
            summary_tree=self.summary_tree.tree(taxa),
            map_tree=self.map_tree.tree(taxa),
            converged=self.converged,
            moves=self.moves,
            seconds=self.seconds,
            majority_tree=self.majority_tree.tree(taxa) if self.majority_tree else None,
            map_probability=self.map_probability,
            clades=self.clades,
            diagnostics=self.diagnostics,
            trace=Trace(**trace) if trace else None,
            settings=self.settings,
        )
