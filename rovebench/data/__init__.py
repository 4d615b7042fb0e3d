"""Datasets, taxon names, photos, splits and simulation."""
