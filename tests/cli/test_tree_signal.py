"""What `rovebench tree` says of noise and of a tree, and the traits that it exports."""

import csv
import re

import numpy as np
import pytest

from rovebench import read_matrix, write_embeddings
from tests.traits.simulated import evolved, noise


@pytest.fixture
def tree(cli, tmp_path):
    def run(embeddings, *flags):
        write_embeddings(embeddings, tmp_path / "rows.npz")
        return cli("tree", tmp_path / "rows.npz", "--out", tmp_path / "out", *flags)

    return run


def test_noise_is_called_so_before_all_else(tree, tmp_path):
    printed = tree(noise("8 columns, 5 photos", 0), "--resamples", 3).stdout
    assert printed.startswith("NO SIGNAL: the species differ no more than specimens")
    out = tmp_path / "out"
    assert (out / "summary.json").read_text().startswith('{"signal": {"found": false')
    assert re.search(r"</h1>\s*<p [^>]*>NO SIGNAL", (out / "report.html").read_text())
    assert "NO SIGNAL" in (out / "tree.svg").read_text()
    assert "0 of 38 clades have a posterior probability of 0.95" in printed

    header, *rows = csv.reader((out / "traits.csv").read_text("utf-8-sig").splitlines())
    values = np.array([row[1:] for row in rows], dtype=float)
    assert header == ["species", *(f"trait_{number}" for number in range(1, 9))]
    assert values.std(axis=0).min() > 0.1
    assert np.array_equal(values, read_matrix(out / "traits.nex").values)


def test_a_tree_is_found_and_its_worth_reported(tree, tmp_path):
    summary = tree(evolved(0)[1], "--resamples", 0, "--moves", 20_000, "--json").json
    assert summary["signal"]["found"] is True
    assert 12 < summary["effective_traits"] == summary["counted_traits"] < 48
    assert max(summary["errors"].values()) == pytest.approx(12 * min(summary["errors"].values()))
    assert "NO SIGNAL" not in (tmp_path / "out/report.html").read_text()
