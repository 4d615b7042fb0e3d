"""Trying a loss on made-up embeddings, before any time is spent on photos."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from rovebench.errors import InputError
from rovebench.methods.findings import Finding, attempted
from rovebench.methods.losses import load_loss
from rovebench.methods.losses.base import Loss, LossContext
from rovebench.methods.losses.building import build_loss
from rovebench.methods.sampling import BalancedSampler
from rovebench.methods.sources import ANY_FAULT, Source
from rovebench.phylo.tree import Tree
from rovebench.scores.retrieval import retrieval_scores

_SPECIES, _PHOTOS, _BATCH, _WIDTH = 16, 12, 32, 128
_TELLING_FEATURES, _NOISY_FEATURES = 8, 24
_STEPS, _LEAST_GAIN = 300, 0.15
_NAMES = tuple(f"species {number}" for number in range(_SPECIES))


def _toy_tree() -> Tree:
    """Species on a balanced tree, whose branches all have length 1."""
    # As in a real tree, a leaf's number is not its label.
    species = tuple(np.random.default_rng(0).permutation(_NAMES).tolist())
    parents = np.append(_SPECIES + np.arange(2 * _SPECIES - 2) // 2, -1)
    return Tree(species, parents, (parents >= 0).astype(float))


def _toy_context(tree: Tree) -> LossContext:
    return LossContext(_SPECIES, _WIDTH, species=_NAMES, tree=tree)


def _gradients(loss: Loss, embeddings: Tensor, labels: Tensor) -> Tensor:
    """Return the value and then the embeddings' gradient, or say what is wrong with them."""
    loss.zero_grad()
    embeddings = embeddings.clone().requires_grad_()
    torch.manual_seed(0)
    value = loss(embeddings, labels)
    if not isinstance(value, Tensor) or value.ndim:
        given = f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
        raise InputError(f"forward must return a tensor with one number, not {given}. Use mean().")
    if not value.isfinite():
        raise InputError(f"The loss is {value.item()}. Look for a mean of nothing, or log(0).")
    if value.requires_grad:
        value.backward()
    if embeddings.grad is None:
        raise InputError("No gradient reaches the embeddings. Look for detach() or item().")
    slopes = [embeddings.grad, *(p.grad for p in loss.parameters() if p.grad is not None)]
    if not all(slope.isfinite().all() for slope in slopes):
        raise InputError("A gradient is NaN or infinite. Look for sqrt(0), log(0) or acos(1).")
    return torch.cat([value.detach()[None], embeddings.grad.flatten()])


def _ordinary_batch(context: LossContext) -> tuple[Tensor, Tensor]:
    generator = torch.Generator().manual_seed(0)
    embeddings = torch.randn(_BATCH, context.embedding_size, generator=generator)
    return embeddings, torch.arange(_BATCH) // 2 % context.classes


def try_once(
    source: Source,
    context: LossContext,
    miner: str | None = None,
    arguments: Mapping[str, Any] | None = None,
) -> None:
    """Refuse a loss that cannot take a single step."""
    loss_type = load_loss(source)
    try:
        _gradients(build_loss(loss_type, context, miner, arguments), *_ordinary_batch(context))
    except ANY_FAULT as error:
        given = {"miner": miner, **(arguments or {})}
        how = ", ".join(f"{name}={value}" for name, value in given.items() if value is not None)
        subject = source.target if source.code else source.name
        raise InputError(
            f"{subject} fails on a batch{how and f' with {how}'}: {source.describe(error)}"
        ) from error


def _learn_toy_problem(loss: Loss, tree: Tree) -> str:
    """Train a linear map to find the few features that evolved along the tree, among noise."""
    rng = np.random.default_rng(0)
    under = tree.membership()[:, [tree.taxa.index(name) for name in _NAMES]]
    means = under.T @ rng.normal(size=(len(tree.parents), _TELLING_FEATURES))
    labels = np.repeat(np.arange(_SPECIES), _PHOTOS)

    def specimens(of: np.ndarray) -> Tensor:
        telling = rng.normal(means[of] - means.mean(axis=0), 0.3)
        noise = rng.normal(0, 3, (len(of), _NOISY_FEATURES))
        return torch.from_numpy(np.hstack([telling, noise])).float()

    model, unseen = nn.Linear(_TELLING_FEATURES + _NOISY_FEATURES, _WIDTH), specimens(labels)

    def score() -> float:
        vectors = model(unseen).detach()
        vectors = normalize(vectors) if loss.unit_length else vectors
        return retrieval_scores(vectors.numpy(), [str(label) for label in labels])["map_at_r"]

    before, sampler = score(), BalancedSampler(labels.tolist(), with_replacement=False)
    optimiser = torch.optim.Adam([*model.parameters(), *loss.parameters()], lr=0.01)
    for step in range(_STEPS):
        batch = labels[sampler.draw(_BATCH, rng)]
        optimiser.zero_grad()
        value = loss(model(specimens(batch)), torch.from_numpy(batch))
        if not value.isfinite():
            raise InputError(f"The loss became {value.item()} at step {step}.")
        value.backward()
        optimiser.step()
    after = score()
    outcome = f"MAP@R went from {before:.2f} to {after:.2f} in {_STEPS} steps."
    if after < before + _LEAST_GAIN:
        raise InputError(f"{outcome} It should gain {_LEAST_GAIN}. Check its sign and its labels.")
    return outcome


def loss_findings(
    source: Source, miner: str | None = None, arguments: Mapping[str, Any] | None = None
) -> Iterator[Finding]:
    loss_type, tree = load_loss(source), _toy_tree()
    embeddings, labels = _ordinary_batch(_toy_context(tree))

    def fresh(tree: Tree = tree) -> Loss:
        torch.manual_seed(0)
        return build_loss(loss_type, _toy_context(tree), miner, arguments)

    def runs() -> str:
        with torch.no_grad():
            fresh()(embeddings, labels)
        return f"On {_BATCH} embeddings of {_WIDTH} values."

    def finite(embeddings: Tensor, labels: Tensor, tree: Tree = tree) -> Callable[[], str]:
        return lambda: f"The loss is {_gradients(fresh(tree), embeddings, labels)[0]:.4g}."

    def repeats() -> str:
        if not torch.equal(*(_gradients(fresh(), embeddings, labels) for _ in range(2))):
            raise InputError("Workers would disagree. Draw random numbers from torch alone.")
        return "One seed gives one gradient."

    def learns() -> str:
        return _learn_toy_problem(fresh(), tree)

    # The checks that are not vital matter in rare batches, on some trees or with several workers.
    yield from attempted(
        source,
        ("runs", True, runs),
        ("finite gradients", True, finite(embeddings, labels)),
        ("two equal embeddings", False, finite(embeddings[labels], labels)),
        ("a batch of one species", False, finite(embeddings[:4], 0 * labels[:4])),
        ("a tree with no lengths", False, finite(embeddings, labels, replace(tree, lengths=None))),
        ("a species off the tree", False, finite(embeddings, labels, tree.pruned(_NAMES[1:]))),
        ("repeatable", False, repeats),
        ("learns", True, learns),
    )
