"""Finds out which image model puts species where evolution put them.

The names here are the whole Python interface; the modules behind them may change. Each is imported
on first use, so that the command line starts at once. See docs/python.md.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rovebench.data.reading import read_dataset as read_dataset
    from rovebench.embeddings import Embeddings as Embeddings
    from rovebench.embeddings import read_embeddings as read_embeddings
    from rovebench.embeddings import write_embeddings as write_embeddings
    from rovebench.errors import InputError as InputError
    from rovebench.errors import RovebenchError as RovebenchError
    from rovebench.learning.losses.base import Loss as Loss
    from rovebench.learning.losses.base import LossContext as LossContext
    from rovebench.learning.photo_embedding import embed_photos as embed_photos
    from rovebench.phylo.inference import infer_tree as infer_tree
    from rovebench.phylo.matrix_files import read_matrix as read_matrix
    from rovebench.phylo.sample_files import write_tree_sample as write_tree_sample
    from rovebench.phylo.settings import InferenceSettings as InferenceSettings
    from rovebench.phylo.traits import TraitMatrix as TraitMatrix
    from rovebench.phylo.tree_files import format_newick as format_newick
    from rovebench.phylo.tree_files import read_tree as read_tree
    from rovebench.protocols import PAPER_2022 as PAPER_2022
    from rovebench.protocols import STANDARD_1 as STANDARD_1
    from rovebench.scores.evaluation import evaluate as evaluate
    from rovebench.specimens.estimation import estimate_tree as estimate_tree
    from rovebench.specimens.results import write_tree_estimate as write_tree_estimate

_MODULES = {
    "read_dataset": "data.reading",
    "Embeddings": "embeddings",
    "read_embeddings": "embeddings",
    "write_embeddings": "embeddings",
    "InputError": "errors",
    "RovebenchError": "errors",
    "Loss": "learning.losses.base",
    "LossContext": "learning.losses.base",
    "embed_photos": "learning.photo_embedding",
    "infer_tree": "phylo.inference",
    "read_matrix": "phylo.matrix_files",
    "write_tree_sample": "phylo.sample_files",
    "InferenceSettings": "phylo.settings",
    "TraitMatrix": "phylo.traits",
    "format_newick": "phylo.tree_files",
    "read_tree": "phylo.tree_files",
    "PAPER_2022": "protocols",
    "STANDARD_1": "protocols",
    "evaluate": "scores.evaluation",
    "estimate_tree": "specimens.estimation",
    "write_tree_estimate": "specimens.results",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
