"""From embeddings to one row of traits a tip, and what other specimens would have given."""
