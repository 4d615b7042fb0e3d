"""The table that places a dataset's species in genera and higher taxa."""

from pathlib import Path

from rovebench.data.problems import Problems
from rovebench.data.reading.properties import names_as_written
from rovebench.names import name_key
from rovebench.tables import read_table
from rovebench.tables.columns import (
    GENUS,
    RANKS,
    SPECIES,
    cells,
    rank_columns,
    species_and_genera,
)

_UNPLACED = ("incertae sedis", "unplaced", "unassigned", "unknown")


def read_taxa(path: Path) -> list[dict[str, str]]:
    """Return what each row of a taxonomy names, by rank, from the species up."""
    table = read_table(path, header_has=(*SPECIES, *GENUS))
    columns = {rank: cells(table, *rank_columns(rank)) for rank in RANKS}
    if table.column(*SPECIES):
        columns["species"] = species_and_genera(table, as_written=names_as_written(path.parent))[0]
    # A column of numbers under "order" or "class" is a row's place or label, not a taxon.
    return [
        {
            rank: name
            for rank, name in zip(RANKS, row, strict=True)
            if name and not name.isdigit() and name_key(name) not in _UNPLACED
        }
        for row in zip(*columns.values(), strict=True)
    ]


def read_taxonomy(path: Path, problems: Problems) -> list[tuple[str, str]]:
    """Return the species and genus of each row that gives both."""
    table = read_table(path, header_has=(*SPECIES, *GENUS))
    if not any(table.column(*SPECIES) or ()):
        # With higher taxa, it places genera in those.
        if not table.column(*(name for rank in RANKS[2:] for name in rank_columns(rank))):
            problems.warnings.append(
                f"{path} is not used, as it has no filled column named 'species'."
            )
        return []
    pairs = zip(*species_and_genera(table, as_written=names_as_written(path.parent)), strict=True)
    return [(name, genus) for name, genus in pairs if name and genus]
