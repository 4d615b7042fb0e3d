"""The paper's three datasets, by name. See docs/published-datasets.md."""
