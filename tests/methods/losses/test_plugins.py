"""Losses from files, from pytorch-metric-learning and from installed packages."""

import pickle

import numpy as np
import pytest
import torch

from rovebench.data.opening import read_dataset
from rovebench.errors import InputError
from rovebench.methods.losses import find_loss, load_loss, loss_name
from rovebench.methods.losses.base import LossContext
from rovebench.methods.losses.check import try_once
from rovebench.methods.losses.context import loss_context
from rovebench.protocols import PAPER_2022, STANDARD_1

PLAIN = """
import torch

class Spread(torch.nn.Module):
    unit_length = False

    def __init__(self, num_classes, power=2):
        super().__init__()
        self.scale = num_classes**power

    def forward(self, embeddings, labels):
        return self.scale * embeddings.sum()
"""


@pytest.fixture
def saved(tmp_path):
    def save(code, name="Spread"):
        (tmp_path / "my loss.py").write_bytes(code if isinstance(code, bytes) else code.encode())
        return f"{tmp_path / 'my loss.py'}:{name}"

    return save


@pytest.mark.parametrize("code", [PLAIN, PLAIN.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_file_travels_without_its_path(saved, tmp_path, code):
    sent = pickle.dumps(find_loss(saved(code)))
    (tmp_path / "my loss.py").unlink()
    loss = load_loss(pickle.loads(sent))(LossContext(3, 4))
    assert loss(torch.ones(2, 4), torch.arange(2)) == 72
    assert not loss.unit_length


def test_an_edited_file_is_another_loss(saved):
    assert find_loss(saved(PLAIN)).label != find_loss(saved(PLAIN.replace("=2", "=3"))).label


@pytest.mark.parametrize(
    ("code", "name", "message"),
    [
        (PLAIN, "Sprad", "has no class Sprad. It defines Spread"),
        ("x = 1\ndef f(:\n", "f", r"SyntaxError.*line 2"),
        ("\nimport nowhere", "f", r"No module named 'nowhere' \(line 2\)"),
        ("exit(3)", "f", "SystemExit: 3"),
        ("def f(x, y): pass", "f", "must be a subclass of rovebench.Loss"),
        (PLAIN.replace("power=2", "power"), "Spread", "needs power"),
        (PLAIN.replace("sum()", "summ()"), "Spread", r"fails on a batch.*summ.*\(line 12\)"),
        ("#" * 2_000_000, "f", "is over"),
    ],
    ids=lambda text: text[:20],
)
def test_faults_in_a_file_are_named(saved, code, name, message):
    with pytest.raises(InputError, match=message):
        try_once(find_loss(saved(code, name)), LossContext(16, 8))


@pytest.mark.parametrize(
    ("typed", "message"),
    [("my.py", "FILE.py:CLASS"), ("no.py:A", "no file no.py"), ("cirkle", "mean pml:CircleLoss")],
)
def test_faults_in_a_name_are_named(typed, message):
    with pytest.raises(InputError, match=message):
        find_loss(typed)


def test_the_papers_losses_keep_their_names():
    typed = ["ArcFace", "pml:arcface", "ArcFaceLoss", "Sup-Con"]
    named = ["arcface", "pml:ArcFaceLoss", "pml:ArcFaceLoss", "pml:SupConLoss"]
    assert list(map(loss_name, typed)) == named


def test_an_installed_package_offers_a_loss(tmp_path, monkeypatch):
    (tmp_path / "spread_package.py").write_text(PLAIN)
    (info := tmp_path / "spread-1.2.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: spread\nVersion: 1.2\n")
    offers = "my_spread = spread_package:Spread\ntriplet = spread_package:Spread\n"
    (info / "entry_points.txt").write_text(f"[rovebench.losses]\n{offers}")
    monkeypatch.syspath_prepend(tmp_path)
    assert find_loss("My-Spread").label == "my_spread@spread 1.2"
    assert load_loss(find_loss("my_spread"))(LossContext(2, 1))(torch.ones(1, 1), None) == 4
    assert load_loss(find_loss("triplet")).__name__ == "Triplet"


@pytest.mark.parametrize("protocol", [STANDARD_1, PAPER_2022], ids=lambda protocol: protocol.name)
def test_a_loss_is_told_of_the_training_species_alone(saved, tiny_photos, protocol):
    dataset = read_dataset(tiny_photos)
    context = loss_context(dataset, protocol, find_loss(saved(PLAIN)), 8)
    assert context.species == dataset.splits["train"]
    assert sorted(context.tree.taxa) == sorted(context.species)

    def shared_path(tree):
        under = tree.membership()[:, [tree.taxa.index(name) for name in context.species]]
        return (under.T * tree.lengths) @ under

    whole, cut = shared_path(dataset.reference), shared_path(context.tree)
    assert np.allclose(whole - whole.min(), cut)
