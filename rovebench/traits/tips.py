"""Which tip of a tree each photo stands for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, count
from typing import Self

from rovebench.data.rows import column
from rovebench.embeddings import UNDETERMINED, Embeddings, number_species
from rovebench.names import genus_lookup, match_names, spelling_key
from rovebench.phylo.tree import Tree
from rovebench.tables import column_key
from rovebench.traits.groups import first_rows, number_groups, number_specimens


@dataclass(frozen=True, eq=False)
class Tips:
    species: Mapping[str, str]  # of each tip that has one
    undetermined: Mapping[str, str] = field(default_factory=dict)  # the specimen of each other
    of_rows: tuple[str, ...] = ()  # of the embeddings
    by: str | None = None  # the column whose values part a species into several tips

    @classmethod
    def named(cls, taxa: Iterable[str]) -> Self:
        return cls({taxon: taxon for taxon in taxa})

    @classmethod
    def of(cls, embeddings: Embeddings, by: str | None = None) -> Self:
        """Give a tip to each species, or each species and value, and each undetermined specimen."""
        names, species = number_species(embeddings.settled().labels)
        determined, specimens = embeddings.is_determined(), number_specimens(embeddings)
        values = column(embeddings, by) if by else [""] * len(species)
        groups = number_groups(
            species,
            (
                spelling_key(value) if known else specimen
                for value, known, specimen in zip(values, determined, specimens, strict=True)
            ),
        )
        tips, taken, of_species, of_specimens = {}, set(), {}, {}
        for row in sorted(first_rows(groups).tolist(), key=lambda row: not determined[row]):
            name = names[species[row]]
            if not determined[row]:
                specimen = embeddings.specimen_name(row).removeprefix(f"{name}:")
                tip = _joined(name or UNDETERMINED, specimen)
            else:
                tip = _joined(name, values[row].strip() or "unknown") if by else name
            spellings = chain([tip], (f"{tip}-{number}" for number in count(2)))
            tips[groups[row]] = tip = next(t for t in spellings if spelling_key(t) not in taken)
            taken.add(spelling_key(tip))
            if determined[row]:
                of_species[tip] = name
            else:
                of_specimens[tip] = embeddings.specimen_name(row)
        in_order = {tip: of_species[tip] for tip in sorted(of_species, key=spelling_key)}
        of_rows = tuple(tips[group] for group in groups)
        return cls(in_order, of_specimens, of_rows, by and column_key(by))

    def labelled(self, embeddings: Embeddings) -> Embeddings:
        """Return the rows with their tips as their species."""
        return replace(
            embeddings,
            labels=self.of_rows,
            undetermined=tuple(self.undetermined),
            # Tips that are views are there to be compared with one another.
            views=None if self.by == "view" else embeddings.views,
        )

    def stand_ins(self, tree: Tree, genera: Mapping[str, str] | None) -> dict[str, str]:
        """Return the leaf that stands for each tip, should the tree lack the tip itself."""
        genus = genus_lookup(genera)
        leaves = match_names(self.species.values(), tree.taxa) if self.by else {}
        return {tip: leaves.get(name) or genus(name) for tip, name in self.species.items()}


def _joined(name: str, more: str) -> str:
    """A name without spaces stays so, as Newick then needs no quotes."""
    return (" " if " " in name else "_").join([name, *more.split()])
