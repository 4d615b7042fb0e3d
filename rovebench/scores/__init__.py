"""Retrieval, clustering and tree scores. Imports no torch."""
