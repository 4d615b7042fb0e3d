"""Evidence that the sampler draws from the model's posterior, cold and heated."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rovebench.phylo.engines.inference import infer_tree
from rovebench.phylo.engines.native.chains import Chains
from rovebench.phylo.engines.native.sampler import COLD, heated_powers
from rovebench.phylo.engines.native.state import prepare_traits
from rovebench.phylo.io.tree_files import parse_newick
from rovebench.phylo.posterior.brownian import log_likelihood, random_clock_tree, simulate_traits
from rovebench.phylo.posterior.draws import inner_ages
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.phylo.posterior.summaries import clade_names, summarise
from rovebench.phylo.traits import TraitMatrix
from tests.phylo.posteriors import (
    NAMES,
    clades_of,
    largest_gap,
    names,
    reference,
    reference_clades,
    simulated,
)

HEATED = heated_powers(22)
LADDERS = pytest.mark.parametrize("powers", [COLD, (1.0, 0.4)], ids=["cold", "heated"])


def draw(matrix, count, *, thinning=1, powers=COLD, warm_up=50, **settings):
    with ThreadPoolExecutor(1) as pool:
        chains = Chains(matrix, InferenceSettings(chains=2, **settings), pool)
        chains.draw(1, thinning=warm_up, powers=powers)
        return chains.draw(count, thinning=thinning, powers=powers)


def summary(draws):
    return summarise(draws, InferenceSettings(), moves=0, seconds=0.0)


@pytest.mark.parametrize("name", NAMES)
def test_the_default_run_matches_revbayes(name):
    matrix, posterior = reference(name)
    sample = infer_tree(matrix)
    assert sample.converged
    assert largest_gap(clades_of(sample), reference_clades(posterior)) < 0.04
    rates = np.quantile(sample.trace.sigma2, [0.025, 0.5, 0.975])
    assert rates == pytest.approx(list(posterior["sigma2_quantiles"].values()), rel=0.06)
    top = [set(clade_names(parse_newick(entry["newick"]))) for entry in posterior["top_topologies"]]
    assert set(clade_names(sample.map_tree)) in top


def test_heated_chains_match_revbayes():
    matrix, posterior = reference("moths22")
    sample = summary(draw(matrix, 2000, powers=HEATED))
    assert largest_gap(clades_of(sample), reference_clades(posterior)) < 0.04


@given(
    taxa=st.integers(3, 20),
    traits=st.integers(1, 40),
    missing=st.sampled_from([0, 0, 0.1, 0.6]),
    scale=st.sampled_from([1e-6, 1.0, 1e6]),
    powers=st.sampled_from([COLD, HEATED]),
    seed=st.integers(0, 1000),
)
def test_the_fast_likelihood_equals_the_plain_one(taxa, traits, missing, scale, powers, seed):
    values = scale * (simulated(taxa, traits, seed=seed).values + 100)
    values[:, 3::5] = 7.0  # constant traits count too
    values[np.random.default_rng(seed).random(values.shape) < missing] = np.nan
    matrix = TraitMatrix(names(taxa), values)
    draws = draw(matrix, 1, powers=powers, warm_up=10, seed=seed)
    for row in range(len(draws)):
        tree = draws.tree(row)
        assert (tree.lengths[:-1] > 0).all()
        plain = log_likelihood(tree, matrix, sigma2=draws.sigma2[row])
        assert draws.log_likelihood[row] == pytest.approx(plain, abs=1e-4)


@LADDERS
@pytest.mark.parametrize("birth_rate", [1.0, 3.0])
def test_without_data_the_sampler_draws_from_the_prior(birth_rate, powers):
    nothing = TraitMatrix(names(4), np.full((4, 1), np.nan))
    draws = draw(nothing, 5000, thinning=12, powers=powers, birth_rate=birth_rate)
    # Of the 18 equally likely histories, a balanced topology has two and a ladder has one.
    counts = Counter(frozenset(clade_names(draws.tree(row))) for row in range(len(draws)))
    histories = [2 if sum(map(len, topology)) == 8 else 1 for topology in counts]
    assert len(counts) == 15
    assert stats.chisquare([*counts.values()], np.array(histories) * len(draws) / 18).pvalue > 0.001
    ages = stats.truncexpon(birth_rate, scale=1 / birth_rate)
    assert stats.kstest(draws.ages[:, :-1].ravel(), ages.cdf).pvalue > 0.001
    assert stats.kstest(np.log10(draws.sigma2) / 2, stats.norm.cdf).pvalue > 0.001


def test_missing_values_give_the_posterior_of_importance_sampling():
    nan = np.nan
    values = [[3.1, 5.0, nan], [3.5, nan, 9.2], [4.4, 5.3, 9.0], [nan, 6.2, 8.1], [2.6, nan, nan]]
    matrix, rng = TraitMatrix(names(5), np.array(values)), np.random.default_rng(0)
    rates = 10 ** (2 * stats.norm.ppf((np.arange(200) + 0.5) / 200))
    flat = TraitMatrix(matrix.taxa, 0 * matrix.values)
    weights, total = Counter(), 0.0
    for _ in range(4000):
        tree = random_clock_tree(matrix.taxa, birth_rate=1.0, rng=rng)
        constant = log_likelihood(tree, flat, sigma2=1.0)
        misfit = log_likelihood(tree, matrix, sigma2=1.0) - constant
        weight = (np.exp(constant + misfit / rates) * rates ** (-7 / 2)).mean()  # 7 contrasts
        weights.update(dict.fromkeys(clade_names(tree)[:-1], weight))
        total += weight
    expected = {clade: weight / total for clade, weight in weights.items()}
    for powers in (COLD, HEATED):
        assert largest_gap(clades_of(summary(draw(matrix, 5000, powers=powers))), expected) < 0.03


@LADDERS
def test_the_posterior_is_calibrated_on_data_from_the_model(powers):
    """The truth ranks uniformly among the draws, and clades are right as often as they claim."""
    rng = np.random.default_rng(0)
    ranks, claims = [], []
    for seed in range(200):
        tree = random_clock_tree(names(8), birth_rate=2.0, rng=rng)
        sigma2 = 10 ** (2 * rng.normal())
        matrix = simulate_traits(tree, traits=12, sigma2=sigma2, rng=rng)
        draws = draw(matrix, 50, thinning=3, powers=powers, birth_rate=2.0, seed=seed)
        truths = [
            (draws.sigma2, sigma2),
            (draws.tree_length, tree.lengths.sum()),
            (draws.ages.min(axis=1), inner_ages(tree).min()),
            (draws.log_likelihood, log_likelihood(tree, matrix, sigma2=sigma2)),
        ]
        ranks.append([((drawn < true).sum() + rng.random()) / 101 for drawn, true in truths])
        true_clades = set(clade_names(tree))
        claims += [(p, clade in true_clades) for clade, p in clades_of(summary(draws)).items()]

    for column in np.transpose(ranks):
        assert stats.kstest(column, "uniform").pvalue > 0.001
    claimed, right = np.transpose(claims)
    for low, high in [(0.05, 0.3), (0.3, 0.7), (0.7, 0.95), (0.95, 1.0)]:
        band = (low < claimed) & (claimed <= high)
        error = np.sqrt((claimed[band] * (1 - claimed[band])).sum())
        assert abs(right[band].sum() - claimed[band].sum()) < 3.5 * error


def test_stretching_leaves_the_prior_as_it_is():
    nothing = TraitMatrix(names(16), np.full((16, 1), np.nan), errors=np.zeros(16))
    draws = draw(nothing, 1500, thinning=8, birth_rate=2.0)
    assert (
        stats.kstest(draws.ages[:, :-1].ravel(), stats.truncexpon(2, scale=0.5).cdf).pvalue > 0.001
    )
    assert stats.kstest(np.log10(draws.sigma2) / 2, stats.norm.cdf).pvalue > 0.001


@LADDERS
def test_the_moves_for_traits_with_errors_match_revbayes(powers):
    matrix, posterior = reference("sim12")
    draws = draw(replace(matrix, errors=np.zeros(12)), 5000, powers=powers)
    assert largest_gap(clades_of(summary(draws)), reference_clades(posterior)) < 0.04
    rates = np.quantile(draws.sigma2, [0.025, 0.5, 0.975])
    assert rates == pytest.approx(list(posterior["sigma2_quantiles"].values()), rel=0.06)


@pytest.mark.slow
def test_wide_rows_in_single_precision_have_the_plain_likelihood():
    matrix = replace(simulated(70, 90), errors=np.full(70, 0.01), effective_traits=30.0)
    assert prepare_traits(matrix, birth_rate=1.0).mean.dtype == np.float32
    draws = draw(matrix, 2, powers=(1.0, 0.5), warm_up=20)
    for row in range(len(draws)):
        plain = log_likelihood(draws.tree(row), matrix, sigma2=draws.sigma2[row])
        assert draws.log_likelihood[row] == pytest.approx(plain, abs=1e-3)
