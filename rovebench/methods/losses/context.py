"""What a loss is told of a dataset."""

from rovebench.data.dataset import Dataset
from rovebench.methods.losses.base import LossContext
from rovebench.methods.sources import Source
from rovebench.phylo.reference import match_reference
from rovebench.phylo.tree import Tree
from rovebench.protocols import PAPER_2022, Protocol


def loss_context(
    dataset: Dataset, protocol: Protocol, source: Source, embedding_size: int
) -> LossContext:
    training_species = dataset.splits["train"]
    as_run = protocol.losses_as_run and source.version is None  # only for the paper's own losses
    # The paper's code has as many class vectors as it has clusters for NMI.
    of_all_splits = as_run and dataset.paper_clusters > len(training_species)
    species = dataset.species if of_all_splits else training_species
    return LossContext(len(species), embedding_size, as_run, species, training_tree(dataset))


def training_tree(dataset: Dataset) -> Tree | None:
    if dataset.reference is None:
        return None
    # The leaves of that protocol are species, at any rank of reference.
    return match_reference(
        dataset.reference, dataset.splits["train"], protocol=PAPER_2022, genera=dataset.genera
    ).tree
