"""A stopped run continues from its checkpoint, and ends as an unbroken one does."""

import logging
from dataclasses import replace

import numpy as np
import pytest

from rovebench.phylo.engines import checkpoints
from rovebench.phylo.engines.inference import infer_tree
from rovebench.phylo.engines.native import chains
from rovebench.phylo.io.tree_files import parse_newick
from rovebench.phylo.posterior.settings import InferenceSettings
from tests.phylo.native.test_sampler import square
from tests.phylo.posteriors import simulated

SETTINGS = InferenceSettings(seed=1, threads=1)


def stopping_after(count, reports):
    def report(progress):
        reports.append(progress.moves)
        if len(reports) % count == 0:
            raise KeyboardInterrupt

    return report


def outcome(sample):
    return sample.clades, sample.moves, sample.diagnostics, sample.trace.log_likelihood.tolist()


@pytest.mark.parametrize(
    ("matrix", "settings"),
    [
        (square(128), SETTINGS.model_copy(update={"moves": 400_000})),  # goes on to heated rounds
        (simulated(6, 8), SETTINGS.model_copy(update={"moves": 200_000})),
        (replace(simulated(6, 8), errors=np.full(6, 0.1), effective_traits=5.0), SETTINGS),
        (replace(simulated(6, 8), constraint=parse_newick("((t00,t03),t05);")), SETTINGS),
    ],
    ids=["heated", "fixed", "errors", "constrained"],
)
def test_a_run_that_is_stopped_again_and_again_has_the_same_result(
    matrix, settings, tmp_path, monkeypatch
):
    monkeypatch.setattr(chains, "MOVES_BETWEEN_REPORTS", 10_000)
    unbroken, reports, sample = [], [], None
    expected = infer_tree(matrix, settings, on_progress=lambda at: unbroken.append(at.moves))
    for attempt in range(len(unbroken)):
        try:
            sample = infer_tree(
                *(matrix, settings.model_copy(update={"threads": 1 + attempt % 2})),
                on_progress=stopping_after(3, reports),
                checkpoint=tmp_path / "state.npz",
            )
            break
        except KeyboardInterrupt:
            continue
    assert reports == unbroken  # no move is made twice
    assert outcome(sample) == outcome(expected)


def test_the_state_is_on_disk_while_the_run_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    matrix, path, copies, later = simulated(6, 8), tmp_path / "state.npz", [], []
    expected = infer_tree(
        matrix, SETTINGS, on_progress=lambda _: copies.append(path.read_bytes()), checkpoint=path
    )
    path.write_bytes(copies[9])  # as a kill would have left it
    sample = infer_tree(matrix, SETTINGS, on_progress=later.append, checkpoint=path)
    assert len(later) == len(copies) - 10
    assert outcome(sample) == outcome(expected)


@pytest.mark.parametrize(
    ("fields", "changes"),
    [
        ({"values": simulated(6, 8, seed=1).values}, {}),
        ({"taxa": tuple("abcdef")}, {}),
        ({"errors": np.full(6, 0.1)}, {}),
        ({"effective_traits": 4.0}, {}),
        ({"constraint": parse_newick("((t00,t03),t05);")}, {}),
        ({}, {"seed": 2}),
        ({}, {"chains": 3}),
        ({}, {"birth_rate": 2.0}),
        ({}, {"moves": 50_000}),
    ],
)
def test_the_state_of_another_run_is_not_used(fields, changes, tmp_path, caplog):
    caplog.set_level(logging.INFO, "rovebench")
    path = tmp_path / "state.npz"
    infer_tree(simulated(6, 8), SETTINGS, checkpoint=path)
    other = replace(simulated(6, 8), **fields), SETTINGS.model_copy(update=changes)
    assert outcome(infer_tree(*other, checkpoint=path)) == outcome(infer_tree(*other))
    assert "other data, settings or code" in caplog.text


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:5000],
        lambda data: data[:-9000] + b"x" * 9 + data[-8991:],
    ],
    ids=["empty", "cut", "changed"],
)
def test_a_damaged_state_is_not_used(damage, tmp_path, caplog):
    path = tmp_path / "state.npz"
    expected = infer_tree(simulated(6, 8), SETTINGS, checkpoint=path)
    path.write_bytes(damage(path.read_bytes()))
    assert outcome(infer_tree(simulated(6, 8), SETTINGS, checkpoint=path)) == outcome(expected)
    assert "is damaged" in caplog.text
