"""The native sampler: MCMC over Brownian clock trees, compiled by numba. See docs/trees.md."""
