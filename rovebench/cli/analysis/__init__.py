"""The commands that make and score embeddings and trees."""
