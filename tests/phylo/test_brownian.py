import numpy as np
import pytest
from scipy.stats import norm

from rovebench.phylo.io.tree_files import parse_newick
from rovebench.phylo.posterior.brownian import log_likelihood, log_prior, simulate_traits
from rovebench.phylo.traits import TraitMatrix
from tests.phylo.posteriors import NAMES, reference


@pytest.mark.parametrize("name", NAMES)
def test_densities_match_revbayes(name):
    matrix, posterior = reference(name)
    fixed = posterior["fixed_tree"]
    tree, sigma2 = parse_newick(fixed["newick"]), fixed["sigma2"]
    likelihood = log_likelihood(tree, matrix, sigma2=sigma2)
    prior = log_prior(
        taxa=len(tree.taxa), tree_length=tree.lengths[:-1].sum(), sigma2=sigma2, birth_rate=1.0
    )
    assert likelihood == pytest.approx(fixed["log_likelihood"], abs=1e-7)
    assert prior == pytest.approx(fixed["log_tree_prior"] + fixed["log_rate_prior"], abs=1e-6)


def test_a_missing_value_takes_its_taxon_out_of_that_trait():
    tree = parse_newick("((a:0.25,b:0.25):0.75,c:1);")
    values = np.array([[5.0, 7.0, np.nan], [np.nan, 8.0, np.nan], [3.0, np.nan, 1.0]])
    expected = norm.logpdf(2, scale=np.sqrt(3 * 2)) + norm.logpdf(1, scale=np.sqrt(3 * 0.5))
    found = log_likelihood(tree, TraitMatrix(("a", "b", "c"), values), sigma2=3.0)
    assert found == pytest.approx(expected)


def test_simulated_traits_covary_by_shared_history():
    tree = parse_newick("((a:0.25,b:0.25):0.75,c:1);")
    matrix = simulate_traits(tree, traits=50_000, sigma2=2.0, rng=np.random.default_rng(0))
    expected = 2 * np.array([[1, 0.75, 0], [0.75, 1, 0], [0, 0, 1]])
    assert np.cov(matrix.values) == pytest.approx(expected, abs=0.05)
