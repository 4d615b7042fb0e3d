"""Datasets by name. See docs/published-datasets.md."""
