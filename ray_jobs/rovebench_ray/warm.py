"""What training imports, loaded once into the process that lone workers are forked from.

Nothing here may compute with torch: neither CUDA nor OpenMP's threads survive a fork.
"""

import gc

import numba

import rovebench.methods.classifier.training
import rovebench.methods.losses.adapter
import rovebench.methods.networks.winograd
import rovebench.methods.trial
import rovebench.phylo.engines.distances
import rovebench.scores.clustering
import rovebench.scores.matching
import rovebench.scores.retrieval
import rovebench.scores.tree_scores
import rovebench.traits.leaves
import rovebench.workflows.sweep.embedding_trials  # noqa: F401
import rovebench_ray.worker  # noqa: F401

numba.njit(lambda: 0)()  # numba loads most of itself at its first call
gc.freeze()  # or each worker's collector would walk, and so copy, all of this
