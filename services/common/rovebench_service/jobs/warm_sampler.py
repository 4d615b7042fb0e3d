"""Importing this loads the compiled sampler, so that the jobs forked afterwards start at once."""

import numpy as np

from rovebench.phylo.engines.native.sampler import sample_natively
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.phylo.traits import TraitMatrix

sample_natively(TraitMatrix(tuple("abcd"), np.eye(4)), InferenceSettings(moves=1, threads=1))
