"""From embedded specimens to a tree with honest support. Nothing here imports torch."""
