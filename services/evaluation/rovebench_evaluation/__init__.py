"""Scores for embeddings, as durable jobs behind HTTP. See docs/services.md."""
