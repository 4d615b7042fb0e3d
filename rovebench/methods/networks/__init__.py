"""Backbones, and running them fast."""
