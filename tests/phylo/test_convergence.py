import numpy as np
import pytest
from scipy.signal import lfilter

from rovebench.phylo.posterior.convergence import (
    Diagnostics,
    diagnose,
    disputed_share,
    effective_samples,
    r_hat,
)


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


@pytest.mark.parametrize("correlation", [0.0, 0.5, 0.9])
def test_effective_samples_of_an_autoregressive_chain(correlation):
    trace = lfilter([1], [1, -correlation], noise(4, 200_000))
    expected = trace.size * (1 - correlation) / (1 + correlation)
    assert effective_samples(trace) == pytest.approx(expected, rel=0.1)
    assert r_hat(trace) == pytest.approx(1, abs=0.002)


def test_chains_apart_are_worth_a_few_samples():
    trace = noise(4, 1000) + np.array([[0], [0], [3], [3]])
    assert r_hat(trace) == pytest.approx(np.sqrt(1 + 2.25 * 8 / 7), rel=0.03)
    assert effective_samples(trace) < 10


def test_a_drift_that_all_chains_share_is_seen():
    assert r_hat(noise(4, 1000) + np.linspace(0, 2, 1000)) > 1.1


def test_chains_stuck_at_different_values_fail_with_finite_figures():
    found = diagnose(np.ones((2, 1)), [np.array([[1.0] * 8, [2.0] * 8])])
    assert 100 < found.r_hat < np.inf


def test_clade_figures_by_hand():
    found = diagnose(np.array([[1.0, 0.5, 0.0], [1.0, 0.3, 0.09]]), [noise(2, 1000)])
    assert found.clade_gap == pytest.approx(0.2)
    assert found.clade_deviation == pytest.approx(0.2 / np.sqrt(2) / 2)


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("clade_gap", 0.11, "clade gap"),
        ("clade_deviation", 0.03, "deviation"),
        ("r_hat", 1.02, "R-hat"),
        ("r_hat", np.nan, "R-hat"),
        ("effective_samples", 399, "effective samples"),
    ],
)
def test_each_check_fails_alone(field, value, words):
    good = {"clade_gap": 0.05, "clade_deviation": 0.01, "r_hat": 1.0, "effective_samples": 900}
    assert Diagnostics(**good).failures() == []
    [failure] = Diagnostics(**good | {field: value}).failures()
    assert words in failure


def two_way_clades(flips, *, clades=2000, chains=4, draws=1000):
    """Each place in a tree holds one of two rival clades, and changes with this probability."""
    rng = np.random.default_rng(0)
    changes = rng.random((chains, draws, clades)) < flips
    changes[:, 0] = rng.random((chains, clades)) < 0.5
    ids = (2 * np.arange(clades) + changes.cumsum(axis=1) % 2).astype(np.int32)
    frequencies = [np.bincount(own.ravel(), minlength=2 * clades) / draws for own in ids]
    return ids, np.ptp(frequencies, axis=0)


def test_wide_gaps_that_chance_explains_are_no_dispute():
    ids, gaps = two_way_clades(0.15)
    assert gaps.max() > 0.15
    assert disputed_share(ids, gaps) <= 0.002


def test_each_clade_on_which_chains_are_stuck_apart_is_disputed():
    ids, gaps = two_way_clades(np.where(np.arange(200) < 50, 0, 0.5), clades=200)
    stuck_apart = (gaps == 1).sum()
    assert 70 < stuck_apart <= 100
    assert disputed_share(ids, gaps) == stuck_apart / 200


def test_the_disputed_share_is_judged_in_place_of_the_gap():
    assert Diagnostics(0.3, 0.01, 1.0, 900, disputed_share=0.01).failures() == []
    [failure] = Diagnostics(0.3, 0.01, 1.0, 900, disputed_share=0.02).failures()
    assert "chains differ" in failure
