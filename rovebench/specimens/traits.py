"""The traits that `rovebench tree` makes of embeddings, unless it is given a protocol."""

from rovebench.embeddings import Embeddings
from rovebench.phylo.traits import TraitMatrix
from rovebench.protocols import STANDARD_1
from rovebench.scores.leaf_traits import leaf_traits


def species_traits(embeddings: Embeddings) -> TraitMatrix:
    """Return one row for each species, sorted by name."""
    return leaf_traits(embeddings, protocol=STANDARD_1)
