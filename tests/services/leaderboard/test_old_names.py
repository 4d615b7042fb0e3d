"""A benchmark's names are those that were registered, however they look."""

import numpy as np
import pytest

from rovebench.data.opening import read_dataset
from rovebench.data.simulation.evolution import simulate_dataset
from rovebench_leaderboard.forms import Definition, definition_for
from rovebench_leaderboard.scoring import Scorer, Seed

NAMES = [
    *("Aus albus", "Aus albus L.", "Aus sp.", "Bus albus N. Peru", "Bus albus S. Peru"),
    *("Cus albus", "Cus niger Say, 1823"),
]
CHOICES = {"name": "old", "protocol": "standard-1", "split_seed": 0, "resamples": 20}


@pytest.mark.slow
def test_entries_are_scored_as_release_1_scored_them():
    definition = Definition(
        **CHOICES,
        dataset="old",
        fingerprint="0" * 64,
        simulated=False,
        splits={"test": NAMES, "train": ["Cus albus L."]},
        dataset_species=8,
        genera={},
        tree_moves=2000,
        reference="(({},{}),{},(({},{}),({},Cus niger)));".format(*map(repr, NAMES)),
        photos=[
            {"id": f"{name}/{n}.png", "species": name, "digest": "0" * 64}
            for name in NAMES
            for n in range(4)
        ],
    )
    means = np.random.default_rng(1).normal(size=(7, 6)).repeat(4, axis=0)
    vectors = np.random.default_rng(0).normal(size=(28, 6)) + means
    scorer = Scorer(definition)
    assert list(scorer.reference.taxa) == NAMES[:-1]
    scores = scorer.score([Seed("a", vectors)], deterministic=True).per_seed[0].scores
    expected = {"align": 1.5, "recall_at_1": 0.321429, "map_at_r": 0.279762, "nmi": 0.749869}
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-6)


def test_a_new_benchmark_keeps_the_leaves_that_its_dataset_matched(tmp_path):
    simulate_dataset(tmp_path, species=14, photos_per_species=2, image_size=32)
    tree, before = tmp_path / "phylogeny.nwk", read_dataset(tmp_path)
    text = tree.read_text()
    for number, name in enumerate(before.species):
        text = text.replace(f"{name}:", f"{name}_ott{number}:")
    assert text.count("_ott") == 14
    tree.write_text(text)
    scorer = Scorer(definition_for(read_dataset(tmp_path), **CHOICES, tree_moves=2000))
    assert set(scorer.reference.taxa) == set(before.splits["test"])
