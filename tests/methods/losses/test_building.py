"""Losses with their arguments and miners."""

import copy

import pytest
import torch
from pytorch_metric_learning import distances, losses, miners
from torch.nn.functional import normalize

from rovebench.errors import InputError
from rovebench.methods.losses import LOSSES, find_loss, load_loss, miner_name
from rovebench.methods.losses.adapter import loss_defaults
from rovebench.methods.losses.base import LossContext
from rovebench.methods.losses.building import build_loss
from rovebench.methods.losses.check import try_once

CONTEXT = LossContext(5, 8)
LABELS = torch.tensor([3, 3, 0, 0, 1, 1, 3, 3, 4, 4, 2, 2])  # as in training, a species comes twice
EMBEDDINGS = torch.randn(12, 8, generator=torch.Generator().manual_seed(0))
UNFIT = {
    *("BaseLossWrapper", "BaseMetricLossFunction", "GenericPairLoss", "CrossBatchMemory"),
    *("MultipleLosses", "SelfSupervisedLoss", "VICRegLoss", "ManifoldLoss", "SmoothAPLoss"),
}
MINERS = [name for name in dir(miners) if name.endswith("Miner") and name != "BaseMiner"]


def built(name, miner=None, **arguments):
    torch.manual_seed(0)
    return build_loss(load_loss(find_loss(name)), CONTEXT, miner, arguments)


def step(loss, embeddings=EMBEDDINGS):
    torch.manual_seed(1)
    embeddings = embeddings.clone().requires_grad_()
    (value := loss(embeddings, LABELS)).backward()
    assert value.isfinite()
    assert embeddings.grad.isfinite().all()
    return value.item(), embeddings.grad


def test_each_loss_of_pytorch_metric_learning_learns_and_resumes_or_is_refused():
    classes = {name for name, kind in vars(losses).items() if isinstance(kind, type)}
    names = {name for name in classes if not name.endswith("Mixin")}
    assert len(names - UNFIT) > 30
    for name in sorted(names - UNFIT):
        loss, resumed = built(f"pml:{name}"), built(f"pml:{name}")
        assert type(loss.module) is getattr(losses, name)
        assert step(loss)[1].any(), name
        assert all(parameter.grad is not None for parameter in loss.parameters()), name
        resumed.load_state_dict(copy.deepcopy(loss.state_dict()))
        assert step(resumed, EMBEDDINGS.flip(0))[0] == step(loss, EMBEDDINGS.flip(0))[0], name
    for name in names & UNFIT:
        with pytest.raises(InputError, match=r"Give another loss|Unknown loss"):
            built(name)


@pytest.mark.parametrize("miner", MINERS)
def test_each_miner_serves_each_loss_that_takes_one_and_follows_the_seed(miner):
    assert miner_name(miner.lower().removesuffix("miner")) == miner
    ours = [name for name in LOSSES if load_loss(find_loss(name)).takes_miner]
    assert len(ours) == 5
    for name in (*ours, "CircleLoss", "ProxyAnchorLoss"):
        assert step(built(name, miner))[0] == step(built(name, miner))[0]


@pytest.mark.parametrize("name", ["triplet", "margin", "contrastive", "multisimilarity", "lifted"])
def test_a_miner_that_finds_nothing_leaves_nothing_to_learn(name):
    value, slopes = step(built(name, "TripletMarginMiner", **{"miner.margin": -9}))
    assert (value, slopes.any()) == (0, False)


def test_arguments_reach_the_loss_and_the_miner():
    mined = miners.MultiSimilarityMiner(epsilon=-0.3)(EMBEDDINGS, LABELS)
    expected = losses.CircleLoss(m=0.25)(EMBEDDINGS, LABELS, mined).item()
    loss = built("circle", "MultiSimilarityMiner", m=0.25, **{"miner.epsilon": -0.3})
    assert step(loss)[0] == expected != step(built("circle", m=0.25))[0]
    expected = losses.TripletMarginLoss(distance=distances.SNRDistance())(EMBEDDINGS, LABELS)
    assert step(built("TripletMarginLoss", distance="SNRDistance"))[0] == expected.item()


def test_the_hardest_triplets_with_a_margin_match_a_loop():
    squared, terms = torch.cdist(*[normalize(EMBEDDINGS)] * 2).square(), []
    for row, label in zip(squared, LABELS, strict=True):
        terms.append((row[label == LABELS].max() - row[label != LABELS].min() + 0.7).relu())
    found = step(built("triplet", "BatchHardMiner", margin=0.7))[0]
    assert found == pytest.approx(sum(terms).item() / len(terms))


@pytest.mark.parametrize("name", LOSSES)
def test_each_argument_of_the_seven_changes_its_loss(name):
    defaults, plain = loss_defaults(load_loss(find_loss(name))), step(built(name))[0]
    assert defaults
    assert step(built(name, **defaults))[0] == plain
    for argument, value in defaults.items():
        assert step(built(name, **{argument: value + 0.5}))[0] != plain, argument


@pytest.mark.parametrize(
    ("name", "miner", "arguments", "message"),
    [
        ("PNPLoss", "BatchHardMiner", {}, "with miner=BatchHardMiner.*not supported"),
        ("SoftTriple", None, {"centers_per_class": 2.5}, "batch with centers_per_class=2.5"),
        ("circle", None, {"distance": "CosineSimilarty"}, "Give CosineSimilarity"),
    ],
)
def test_what_cannot_take_a_step_is_named(name, miner, arguments, message):
    with pytest.raises(InputError, match=message):
        try_once(find_loss(name), CONTEXT, miner, arguments)
