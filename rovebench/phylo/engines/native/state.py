"""The arrays that the compiled code works on.

The sampler holds heights, which are ages times sigma squared. The likelihood then depends on the
heights alone, and the rate is the root's height, which moves like that of any other node.

A message sums up one side of a branch as a single observation, with a mean and a variance.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from rovebench.phylo.constraints import Lineages
from rovebench.phylo.posterior.draws import inner_ages
from rovebench.phylo.traits import TraitMatrix
from rovebench.phylo.tree import Tree

# The variance of a missing value: its weight in any mean is far below rounding.
UNKNOWN = 1e60
# The variance of a known value. At 0, identical taxa would have an infinite likelihood.
KNOWN = 1e-12

PARENT, LEFT, RIGHT = 0, 1, 2
CLADE, COUNT = 0, 1

# Rows wider than this are held in single precision where the model allows, at half the cost.
MOST_DOUBLE_COLUMNS = 64
STRETCHES = 12


class Model(NamedTuple):
    """Traits that the same taxa lack form a group, which shares its variances."""

    leaves: int
    group_edges: NDArray[np.uint64]  # group g has the columns from edge g up to edge g + 1
    group_traits: NDArray[np.float64]  # counted before rotation
    contrasts: float  # over all traits
    birth_rate: float
    log_unit: float  # log of the sigma squared that a root height of 1 stands for
    # For each node of the constraint, if there is one: the CLADE above it, and its COUNT of taxa.
    constraint: NDArray[np.int64]
    stretches: int  # of the top of the tree, in each sweep
    has_errors: bool


class Clock(NamedTuple):
    """A tree. After its nodes comes the stem, of height UNKNOWN, with the root as left child."""

    links: NDArray[np.int64]  # nodes x (PARENT, LEFT, RIGHT)
    height: NDArray[np.float64]


class Workspace(NamedTuple):
    """Messages come in three blocks of rows: see `messages.outside` and `messages.pruned`."""

    mean: NDArray[np.floating]  # messages x columns
    variance: NDArray[np.float64]  # messages x groups
    gaps: NDArray[np.float64]  # groups x 3: squared distances among a node's three messages
    nodes: NDArray[np.int64]  # a path, a queue or a traversal
    scores: NDArray[np.float64]  # one for each entry of `nodes`
    heights: NDArray[np.float64]  # likewise
    numbers: NDArray[np.int64]  # one for each node
    lineages: NDArray[np.int64]  # nodes x (CLADE, COUNT), as in `constraints.Lineages`


class PreparedTraits(NamedTuple):
    model: Model
    mean: NDArray[np.floating]
    variance: NDArray[np.float64]
    likelihood_offset: float  # from the sampler's log likelihood to the true one
    lineages: NDArray[np.int64]  # of the leaves


def prepare_traits(matrix: TraitMatrix, *, birth_rate: float) -> PreparedTraits:
    """Group the traits by who lacks them, centre and scale them, and drop spare dimensions."""
    values, weight = matrix.values, matrix.weight
    leaves = len(values)
    groups: dict[bytes, list[int]] = {}
    for trait, known in enumerate(~np.isnan(values.T)):
        if known.sum() >= 2:
            groups.setdefault(known.tobytes(), []).append(trait)
    masks = np.array([np.frombuffer(key, np.bool_) for key in groups], np.bool_).reshape(-1, leaves)
    blocks = [
        _fewest_columns(values[:, traits], known)
        for known, traits in zip(masks, groups.values(), strict=True)
    ]
    mean = np.hstack([np.empty((leaves, 0)), *blocks])
    group_traits = np.array([len(traits) for traits in groups.values()], dtype=np.float64)
    contrasts = float((group_traits * (masks.sum(axis=1) - 1)).sum())
    missing = float((group_traits * (~masks).sum(axis=1)).sum())
    unit = float((mean**2).sum() / contrasts) if mean.any() else 1.0
    edges = np.cumsum([0, *(block.shape[1] for block in blocks)]).astype(np.uint64)
    errors = np.zeros(leaves) if matrix.errors is None else matrix.errors / unit
    # A power of the likelihood is the same as fewer traits, with squared gaps smaller to match.
    group_traits, contrasts, missing = weight * group_traits, weight * contrasts, weight * missing
    constraint, lineages = _constraint_arrays(matrix)
    is_single = not matrix.is_plain and mean.shape[1] > MOST_DOUBLE_COLUMNS
    stretches = 0 if matrix.is_plain else min(STRETCHES, leaves // 4)
    return PreparedTraits(
        Model(
            *(leaves, edges, group_traits, contrasts, float(birth_rate), math.log(unit)),
            *(constraint, stretches, matrix.errors is not None),
        ),
        (mean / math.sqrt(unit / weight)).astype(np.float32 if is_single else np.float64),
        np.where(masks.T, KNOWN + errors[:, None], UNKNOWN),
        (missing * math.log(UNKNOWN) - contrasts * math.log(2 * math.pi * unit)) / 2,
        lineages,
    )


def _constraint_arrays(matrix: TraitMatrix) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    if matrix.constraint is None:
        return np.zeros((0, 2), np.int64), np.zeros((len(matrix.taxa), 2), np.int64)
    tips = Lineages(matrix.taxa, matrix.constraint)
    return np.column_stack([tips.parents, tips.sizes]), np.column_stack([tips.clade, tips.count])


def _fewest_columns(values: NDArray[np.float64], known: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return centred rows at the same distances from each other, turned into n - 1 columns."""
    rows = values[known][1:] - values[known][0]
    rows = rows[:, rows.any(axis=0)]
    if rows.shape[1] > len(rows):
        with threadpool_limits(1):  # rounding must not depend on the number of threads
            rows = np.transpose(np.linalg.qr(rows.T, mode="r"))
    rows = np.vstack([np.zeros(rows.shape[1]), rows])
    # Zeros up to a whole number of vector loops cost less than the scalar loop over the rest.
    width = rows.shape[1]
    block = np.zeros((len(values), width + (-width % 16 if width > 16 else 0)))
    block[known, :width] = rows - rows.mean(axis=0)
    return block


def new_workspace(traits: PreparedTraits) -> Workspace:
    leaves = traits.model.leaves
    size = 2 * leaves
    mean = np.zeros((3 * size, traits.mean.shape[1]), traits.mean.dtype)
    variance = np.zeros((3 * size, traits.variance.shape[1]))
    mean[:leaves], variance[:leaves] = traits.mean, traits.variance
    return Workspace(
        mean=mean,
        variance=variance,
        gaps=np.zeros((variance.shape[1], 3)),
        nodes=np.zeros(size, dtype=np.int64),
        scores=np.zeros(size),
        heights=np.zeros(size),
        numbers=np.zeros(size, dtype=np.int64),
        lineages=np.vstack([traits.lineages, np.zeros_like(traits.lineages)]),
    )


def clock_of(tree: Tree) -> Clock:
    """Return a binary tree in the sampler's form, with its ages as heights."""
    leaves, stem = len(tree.taxa), len(tree.parents)
    links = np.zeros((stem + 1, 3), dtype=np.int64)
    links[:stem, PARENT] = tree.parents
    links[leaves:stem, LEFT:] = tree.children()[leaves:]
    links[tree.root, PARENT] = stem
    links[stem] = stem, tree.root, stem
    return Clock(links, np.concatenate([np.zeros(leaves), inner_ages(tree), [UNKNOWN]]))
