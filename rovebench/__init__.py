"""Finds out which image model puts species where evolution put them.

The names here are the whole Python interface; the modules behind them may change. Each is imported
on first use, so that the command line starts at once. See docs/python.md.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rovebench.data.opening import read_dataset as read_dataset
    from rovebench.embeddings import Embeddings as Embeddings
    from rovebench.embeddings import read_embeddings as read_embeddings
    from rovebench.embeddings import write_embeddings as write_embeddings
    from rovebench.errors import InputError as InputError
    from rovebench.errors import RovebenchError as RovebenchError
    from rovebench.methods.interface import Embedder as Embedder
    from rovebench.methods.interface import Method as Method
    from rovebench.methods.interface import TrainingSet as TrainingSet
    from rovebench.methods.losses.base import Loss as Loss
    from rovebench.methods.losses.base import LossContext as LossContext
    from rovebench.methods.photos import Photos as Photos
    from rovebench.phylo.engines.inference import infer_tree as infer_tree
    from rovebench.phylo.io.matrix_files import read_matrix as read_matrix
    from rovebench.phylo.io.sample_files import write_tree_sample as write_tree_sample
    from rovebench.phylo.io.tree_files import format_newick as format_newick
    from rovebench.phylo.io.tree_files import read_tree as read_tree
    from rovebench.phylo.posterior.settings import InferenceSettings as InferenceSettings
    from rovebench.phylo.traits import TraitMatrix as TraitMatrix
    from rovebench.protocols import PAPER_2022 as PAPER_2022
    from rovebench.protocols import STANDARD_1 as STANDARD_1
    from rovebench.protocols import STANDARD_2 as STANDARD_2
    from rovebench.scores.evaluation import evaluate as evaluate
    from rovebench.workflows.embed import embed_photos as embed_photos
    from rovebench.workflows.tree.estimation import estimate_tree as estimate_tree
    from rovebench.workflows.tree.folder import write_tree_estimate as write_tree_estimate
    from rovebench_ray.sweeps import run_sweep as run_sweep

_MODULES = {
    "read_dataset": ".data.opening",
    "Embeddings": ".embeddings",
    "read_embeddings": ".embeddings",
    "write_embeddings": ".embeddings",
    "InputError": ".errors",
    "RovebenchError": ".errors",
    "Method": ".methods.interface",
    "Embedder": ".methods.interface",
    "TrainingSet": ".methods.interface",
    "Photos": ".methods.photos",
    "Loss": ".methods.losses.base",
    "LossContext": ".methods.losses.base",
    "embed_photos": ".workflows.embed",
    "infer_tree": ".phylo.engines.inference",
    "read_matrix": ".phylo.io.matrix_files",
    "write_tree_sample": ".phylo.io.sample_files",
    "InferenceSettings": ".phylo.posterior.settings",
    "TraitMatrix": ".phylo.traits",
    "format_newick": ".phylo.io.tree_files",
    "read_tree": ".phylo.io.tree_files",
    "PAPER_2022": ".protocols",
    "STANDARD_1": ".protocols",
    "STANDARD_2": ".protocols",
    "evaluate": ".scores.evaluation",
    "estimate_tree": ".workflows.tree.estimation",
    "write_tree_estimate": ".workflows.tree.folder",
    "run_sweep": "rovebench_ray.sweeps",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
