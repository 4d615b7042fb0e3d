import json
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytorch_metric_learning import distances, losses, miners, reducers, regularizers
from torch.nn.functional import normalize

from rovebench.errors import InputError
from rovebench.methods.losses import LOSSES, find_loss, load_loss, loss_name
from rovebench.methods.losses.base import LossContext
from rovebench.methods.losses.miner import DistanceWeightedMiner, Triplets, negative_probabilities

# One batch, with the values that the paper's own code gives for it in float64.
BATCH = json.loads(Path(__file__).with_name("batch.json").read_text())
LABELS = torch.tensor(BATCH["labels"])
PAIR_LOSSES = ["triplet", "margin", "lifted", "contrastive", "multisimilarity"]


def make_loss(name, *, as_run=False, size=128):
    torch.manual_seed(0)
    return load_loss(find_loss(name))(LossContext(10, size, as_run))


def value_and_gradient(loss, embeddings, labels):
    embeddings = embeddings.clone().requires_grad_()
    value = loss(embeddings, labels)
    value.backward()
    return value.item(), embeddings.grad


def random_batch(seed, species=6):
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(species).repeat(2)
    return 0.3 * torch.randn(len(labels), 16, generator=generator, dtype=torch.float64), labels


@pytest.mark.parametrize("name", BATCH["expected"])
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float64, {"abs": 1e-6}), (torch.float32, {"rel": 1e-5})]
)
def test_loss_and_gradient_are_those_of_the_papers_code(name, dtype, tolerance, monkeypatch):
    given_triplets = Triplets(*torch.tensor(BATCH["triplets"]).T, torch.ones(16, dtype=torch.bool))
    monkeypatch.setattr(DistanceWeightedMiner, "forward", lambda *_: given_triplets)
    loss = make_loss(name.removesuffix("_as_run"), as_run=name.endswith("_as_run")).to(dtype)
    if hasattr(loss, "class_vectors"):
        loss.class_vectors.data = torch.tensor(BATCH["class_vectors"], dtype=dtype)
    embeddings = torch.tensor(BATCH["raw_embeddings"], dtype=dtype)
    value, gradient = value_and_gradient(loss, embeddings, LABELS)
    assert value == pytest.approx(BATCH["expected"][name]["loss"], **tolerance)
    assert gradient.norm().item() == pytest.approx(
        BATCH["expected"][name]["grad_norm"], **tolerance
    )


@given(st.integers(0, 10_000))
def test_lifted_agrees_with_pytorch_metric_learning(seed):
    theirs = losses.GeneralizedLiftedStructureLoss(
        neg_margin=1,
        pos_margin=0,
        distance=distances.LpDistance(normalize_embeddings=False),
        embedding_regularizer=regularizers.LpRegularizer(),
        embedding_reg_weight=0.005,
    )
    batch = random_batch(seed)
    ours = value_and_gradient(make_loss("lifted"), *batch)
    torch.testing.assert_close(ours, value_and_gradient(theirs, *batch), atol=1e-5, rtol=0)


@given(st.integers(0, 10_000))
def test_multisimilarity_agrees_with_pytorch_metric_learning(seed):
    inner = losses.MultiSimilarityLoss(2, 40, 0.5, reducer=reducers.AvgNonZeroReducer())

    def theirs(embeddings, labels):
        return inner(embeddings, labels, miners.MultiSimilarityMiner(0.1)(embeddings, labels))

    batch = random_batch(seed)
    ours = value_and_gradient(make_loss("multisimilarity"), *batch)
    torch.testing.assert_close(ours, value_and_gradient(theirs, *batch))


@pytest.mark.parametrize("name", PAIR_LOSSES)
@pytest.mark.parametrize("as_run", [False, True])
@pytest.mark.parametrize("labels", [[0, 1, 2, 3], [5, 5, 5, 5], [7]])
def test_a_batch_with_no_valid_pair_gives_zero(name, as_run, labels):
    loss, labels = make_loss(name, as_run=as_run), torch.tensor(labels)
    value, gradient = value_and_gradient(loss, torch.randn(len(labels), 128), labels)
    assert value == 0
    assert not gradient.any()


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("case", ["identical", "opposite", "zero", "on its class vector"])
def test_gradients_stay_finite_in_degenerate_batches(name, case):
    loss, labels = make_loss(name), torch.tensor([0, 0, 1, 1])
    axis = torch.eye(128)[0]
    signs = {"opposite": [1.0, 1, -1, -1], "zero": [0.0] * 4}.get(case, [1.0] * 4)
    if case == "on its class vector" and hasattr(loss, "class_vectors"):
        loss.class_vectors.data[0] = axis
    value, gradient = value_and_gradient(loss, torch.outer(torch.tensor(signs), axis), labels)
    assert torch.tensor(value).isfinite()
    assert all(g.isfinite().all() for g in [gradient, *(p.grad for p in loss.parameters())])


@pytest.mark.parametrize("name", LOSSES)
def test_no_loss_reads_a_value_back_from_the_device(name):
    # A meta tensor has no values, so any read, or any shape that depends on them, raises.
    loss = make_loss(name).to("meta")
    embeddings = torch.empty(16, 128, device="meta", requires_grad=True)
    loss(embeddings, LABELS.to("meta")).backward()
    assert embeddings.grad.shape == (16, 128)


@pytest.mark.parametrize("name", LOSSES)
def test_each_loss_learns_to_find_the_species_among_louder_noise(name):
    loss, labels = make_loss(name, size=32), torch.arange(10).repeat(4)
    centres, layer = torch.randn(10, 8), torch.nn.Linear(24, 32)
    optimiser = torch.optim.Adam([*layer.parameters(), *loss.parameters()], lr=0.01)

    def embed():
        signal = centres[labels] + 0.1 * torch.randn(40, 8)
        return layer(torch.cat([signal, 3 * torch.randn(40, 16)], dim=1))

    def recall():
        unit = normalize(embed())
        return (labels[(unit @ unit.T).fill_diagonal_(-1).argmax(dim=1)] == labels).float().mean()

    assert recall() < 0.4
    for _ in range(150):
        optimiser.zero_grad()
        loss(embed(), labels).backward()
        optimiser.step()
    assert recall() > 0.9


class TestMiner:
    unit = normalize(torch.tensor(BATCH["raw_embeddings"], dtype=torch.float64))
    expected = torch.tensor(BATCH["negative_probabilities"], dtype=torch.float64)

    def test_probabilities_are_those_of_the_papers_code(self):
        found = negative_probabilities(self.unit, LABELS)
        torch.testing.assert_close(found, self.expected, atol=1e-6, rtol=0)

    def test_draws_follow_the_probabilities(self):
        torch.manual_seed(0)
        draws = [DistanceWeightedMiner()(self.unit, LABELS) for _ in range(2000)]

        def shares(field):
            return torch.eye(16)[torch.stack([getattr(draw, field) for draw in draws])].mean(dim=0)

        others = (LABELS[:, None] == LABELS).float() - torch.eye(16)
        assert (shares("negatives") - self.expected).abs().max() < 0.04
        assert (shares("positives") - others / others.sum(1, keepdim=True)).abs().max() < 0.04

    def test_far_negatives_are_not_cut_off(self):
        unit = torch.eye(128)[[0, 0, 1, 2]]  # all negatives are 1.41 away
        assert negative_probabilities(unit, torch.tensor([0, 0, 1, 1]))[0].tolist() == [
            0,
            0,
            0.5,
            0.5,
        ]


def test_names_are_taken_as_people_write_them():
    assert [loss_name(n) for n in ("Proxy-NCA", "multi_similarity")] == [
        "proxynca",
        "multisimilarity",
    ]
    with pytest.raises(InputError, match="Did you mean triplet"):
        loss_name("tripplet")
