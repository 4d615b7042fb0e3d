"""A sample of trees: the model, the draws, their summaries and whether they agree."""
