"""Traits that were measured or embedded elsewhere: one row a species, or one a specimen."""

import logging
from collections.abc import Collection
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rovebench.embeddings import Embeddings, checked_vectors, number_species
from rovebench.errors import listing
from rovebench.files import naming
from rovebench.names import is_undetermined, one_spelling
from rovebench.phylo.io.matrix_files import read_trait_rows
from rovebench.phylo.io.trait_tables import TraitRows
from rovebench.phylo.traits import TraitMatrix
from rovebench.tables import Table, columns

logger = logging.getLogger(__name__)

MEASUREMENTS = "measurements"  # the `model` of rows that embed no photos


def read_measurements(path: Path, missing: Collection[str] = ()) -> Embeddings | TraitMatrix:
    """Return a matrix as it is, and a table of specimens or photos as rows with species."""
    rows = read_trait_rows(path, missing)
    taxa, values = rows.matrix.taxa, rows.matrix.values
    names, species = number_species(one_spelling(taxa))
    if rows.notes is None or (rows.photos is None and len(names) == len(taxa)):
        return rows.matrix

    measured = ~np.isnan(values)
    values, measured = values[:, measured.any(axis=0)], measured[:, measured.any(axis=0)]
    means = _means(values, species)
    known = np.array([not is_undetermined(name) for name in names])
    sizes = np.bincount(species)[known]
    # Too few second specimens say little of how a species varies.
    is_sparse = rows.photos is None and (sizes - 1).sum() < max(1, (sizes == 1).sum())
    if is_sparse or np.isnan(means).any():
        if not known.all():
            logger.warning("Undetermined rows are left out: %s.", listing(np.array(names)[~known]))
        logger.warning(
            "The rows of %s are averaged, with no specimen support, as %s.",
            listing(np.array(names)[known][sizes > 1], 5) or "each species",
            "most species have one row" if is_sparse else "some species have no value for a trait",
        )
        return TraitMatrix(tuple(np.array(names)[known].tolist()), means[known])

    logger.info("The %d rows of %s are specimens of %d species.", len(taxa), path, known.sum())
    if not measured.all():
        logger.warning(
            "%d missing values are taken as their species' mean, which flatters specimen support.",
            (~measured).sum(),
        )
    filled = np.where(measured, values, means[species])
    return _embeddings(rows, filled, None if rows.photos else MEASUREMENTS)


def read_embedding_table(path: Path) -> Embeddings:
    """Take every row of a table as it is, for scoring."""
    rows = read_trait_rows(path)
    with naming(path):
        return _embeddings(rows, checked_vectors(rows.matrix.values, len(rows.matrix.taxa)), None)


def _embeddings(rows: TraitRows, vectors: NDArray[np.floating], model: str | None) -> Embeddings:
    notes = rows.notes or Table(Path(), (), (), ())
    specimens, views = columns.specimens(notes), columns.views(notes)
    return Embeddings(
        *(vectors, rows.matrix.taxa, rows.photos, model),
        specimens=tuple(specimens) if any(specimens) else None,
        views=tuple(views) if any(views) else None,
        columns={key: tuple(cells) for key, cells in columns.others(notes).items()},
    )


def _means(values: NDArray[np.float64], species: NDArray[np.intp]) -> NDArray[np.float64]:
    sums, counts = np.zeros((2, species.max() + 1, values.shape[1]))
    np.add.at(sums, species, np.nan_to_num(values))
    np.add.at(counts, species, ~np.isnan(values))
    return sums / np.where(counts, counts, np.nan)
