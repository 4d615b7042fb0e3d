"""Backbones, losses and the training loop. Imports neither Ray nor MLflow."""
