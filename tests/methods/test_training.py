import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from rovebench.data.opening import read_dataset
from rovebench.errors import RovebenchError
from rovebench.methods.fitting import Fit
from rovebench.methods.losses import LOSSES
from rovebench.methods.settings import Execution
from rovebench.methods.training.optimisers import rate_factor
from rovebench.methods.trial import Training
from rovebench.protocols import PAPER_2022
from rovebench.scores.retrieval import retrieval_scores

FP32 = Execution(precision="fp32")


def retrieval(embeddings):
    return retrieval_scores(embeddings.vectors, embeddings.labels)


def trained(task, execution=FP32, score=retrieval):
    training = Training(Fit(task, execution), score)
    return training, list(training.epochs()), training.finish()[1]


def first_gradient(task, execution=FP32):
    learner = Fit(task, execution).method.learner
    learner.step(0)
    parameters = [*learner.model.parameters(), *learner.loss.parameters()]
    return torch.cat([parameter.grad.flatten() for parameter in parameters])


@pytest.mark.parametrize("loss", ["margin", "lifted", "proxynca"])
@pytest.mark.slow
def test_a_random_network_learns_the_training_species(task, tinted_photos, loss):
    _, curves, _ = trained(replace(task(loss=loss, epochs=30), dataset=read_dataset(tinted_photos)))
    assert curves[0]["step"] == 0
    assert curves[-1]["train_map_at_r"] > curves[0]["train_map_at_r"] + 0.3


def test_a_seed_repeats_exactly_and_another_differs(task):
    first, again, other = (trained(task(loss="margin", seed=seed))[2]["test"] for seed in (0, 0, 1))
    assert np.array_equal(first.vectors, again.vectors)
    assert not np.allclose(first.vectors, other.vectors, atol=0.01)


@pytest.mark.parametrize(
    "changes",
    [
        {"loss": "margin"},
        {"loss": "CosFaceLoss", "miner": "BatchHardMiner", "schedule": "cosine", "optimiser": "sgd"}
        | {"trained_stages": 0, "augment": False},
    ],
)
def test_a_restored_trial_ends_exactly_like_an_undisturbed_one(task, tmp_path, changes):
    undisturbed = Training(Fit(task(epochs=5, **changes), FP32), retrieval)
    for point in undisturbed.epochs():
        if point["epoch"] == 2:
            undisturbed.save(tmp_path / "state")
    resumed = Training(Fit(task(epochs=5, **changes), FP32), retrieval)
    resumed.restore(tmp_path / "state")
    assert [point["epoch"] for point in resumed.epochs()] == [3, 4, 5]
    assert resumed.curves[-1]["train_loss"] == undisturbed.curves[-1]["train_loss"]
    assert np.array_equal(
        resumed.finish()[1]["test"].vectors, undisturbed.finish()[1]["test"].vectors
    )


@pytest.mark.parametrize(
    ("name", "kind"),
    [("adamw", torch.optim.AdamW), ("sgd", partial(torch.optim.SGD, momentum=0.9))],
)
def test_an_optimiser_on_a_cosine_moves_as_torchs_own_do(task, name, kind):
    one = task(loss="CosFaceLoss", optimiser=name, schedule="cosine", epochs=1, augment=False)
    learner = Fit(one, FP32).method.learner
    ours = learner.model.head.weight, learner.loss.module.W
    head, vectors = theirs = [parameter.detach().clone() for parameter in ours]
    groups = [{"params": [head], "weight_decay": 4e-4}, {"params": [vectors], "lr": 5e-4}]
    optimiser = kind(groups, lr=1e-3, weight_decay=0)
    steps = len(one.dataset.photos_of("train")) // 16
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for step in range(steps):
        learner.step(step)
        head.grad, vectors.grad = (parameter.grad for parameter in ours)
        optimiser.step()
        cosine.step()
    assert all(torch.allclose(a, b, atol=1e-6) for a, b in zip(ours, theirs, strict=True))


def test_a_warmup_rises_for_a_tenth_of_the_steps():
    factors = [rate_factor("warmup-cosine", step, 30) for step in range(30)]
    assert factors[:4] == [0.25, 0.5, 0.75, 1]
    assert factors[3:] == sorted(factors[3:], reverse=True)
    assert 0 < factors[-1] < 0.01


def test_batch_norm_keeps_its_statistics_and_trains_its_scale(task):
    before = task().backbone.build().bn1
    after = trained(task())[0].finish()[0].embedder.model.backbone.cpu().bn1
    assert torch.equal(before.running_var, after.running_var)
    assert not torch.equal(before.weight, after.weight)


@pytest.mark.parametrize(
    ("stages", "expected"), [(0, set()), (1, {"layer4"}), (2, {"layer3", "layer4"})]
)
def test_only_the_last_stages_are_trained(task, stages, expected):
    before = task().backbone.build().state_dict()
    training, curves, _ = trained(task(trained_stages=stages))
    after = training.finish()[0].embedder.model.backbone.cpu().state_dict()
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert {name.split(".")[0] for name in changed} == expected
    assert curves[0]["train_map_at_r"] != curves[-1]["train_map_at_r"]  # the new layer learns


@pytest.mark.parametrize(("loss", "unit"), [("triplet", True), ("lifted", False), (None, True)])
def test_embeddings_have_unit_length_except_for_lifted(task, loss, unit):
    vectors = trained(task(loss=loss, epochs=1))[2]["test"].vectors
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5) == unit


class TestChoiceOfEpoch:
    @staticmethod
    def scripted(task, values):
        """Score each split with the next of its values, and keep what was scored."""
        split_of = {species[0]: split for split, species in task.dataset.splits.items()}
        seen = {split: [] for split in task.dataset.splits}

        def score(embeddings):
            split = next(split_of[label] for label in embeddings.labels if label in split_of)
            seen[split].append(embeddings.vectors)
            value = values[split][len(seen[split]) - 1] if split in values else 0
            return {"map_at_r": value, "recall_at_1": value}

        return (*trained(task, score=score), seen)

    def test_standard_takes_the_first_best_trained_epoch_and_never_looks_at_test(self, task):
        training, _, final, seen = self.scripted(task(epochs=4), {"val": [9, 1, 5, 5, 2]})
        assert training.chosen_epochs == {"val": 2}
        assert seen["test"] == []
        ends_there = self.scripted(task(epochs=2), {"val": [0, 1, 2]})[2]
        for split in ("val", "test"):
            assert np.array_equal(final[split].vectors, ends_there[split].vectors)

    def test_the_paper_takes_each_splits_own_best(self, task):
        values = {"val": [0, 3, 1, 1], "test": [0, 1, 1, 4]}
        training, _, final, seen = self.scripted(task(protocol=PAPER_2022), values)
        assert training.chosen_epochs == {"val": 1, "test": 3}
        assert np.array_equal(final["test"].vectors, seen["test"][3])

    def test_a_search_under_the_papers_protocol_leaves_test_alone(self, task):
        _, _, final, seen = self.scripted(task(protocol=PAPER_2022, splits=("val",)), {})
        assert (list(final), seen["test"]) == (["val"], [])


def test_only_the_paper_has_class_vectors_for_held_out_species(task):
    tasks = task(loss="proxynca"), task(loss="proxynca", protocol=PAPER_2022)
    counts = [len(Fit(one, FP32).method.learner.loss.class_vectors) for one in tasks]
    assert counts == [len(tasks[0].dataset.splits["train"]), 24]


def test_chunks_replay_the_augmentation(task):
    whole = first_gradient(task(loss="margin"))
    chunked = first_gradient(task(loss="margin"), Execution("fp32", chunk_size=5))
    assert (chunked - whole).norm() < 1e-4 * whole.norm()


def test_plain_accumulation_sums_the_parts_and_mines_each_alone(task):
    def ratio(loss):
        whole, summed = (first_gradient(task(loss=loss, accumulate=parts)) for parts in (1, 4))
        return (summed - 4 * whole).norm() / whole.norm()

    assert ratio("proxynca") < 1e-4  # a mean over items: four parts add up to four times the whole
    assert ratio("multisimilarity") > 0.5


def test_bf16_keeps_the_loss_in_fp32_and_the_gradient_near(task):
    exact, rough = (first_gradient(task(loss="proxynca"), Execution(p)) for p in ("fp32", "bf16"))
    assert rough.dtype == torch.float32
    assert 0.95 < torch.cosine_similarity(exact, rough, dim=0) < 0.999999


def test_divergence_names_its_cause_and_a_remedy(task):
    with pytest.raises(RovebenchError, match=r"became (nan|NaN).* in epoch 1.*--learning-rate"):
        trained(task(loss="proxynca", learning_rate=1e30))


@pytest.mark.gpu
@pytest.mark.parametrize("loss", LOSSES)
def test_a_step_on_the_gpu_never_waits_for_it(task, loss):
    learner = Fit(task(loss=loss), Execution()).method.learner
    learner.step(0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        value = learner.step(1)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert value.is_cuda
    assert value.isfinite()


@pytest.mark.slow
def test_training_imports_only_what_a_bare_gpu_machine_has():
    code = "import sys, rovebench.methods.trial; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    unwanted = {"ray", "mlflow", "faiss", "numba", "dendropy", "pyarrow", "scipy"}
    assert not unwanted & set(loaded.stdout.split())
