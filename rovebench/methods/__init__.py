"""From training photos to an embedder. Only this layer imports torch."""
