"""From a folder or a manifest to a dataset with its split. See docs/datasets.md."""
