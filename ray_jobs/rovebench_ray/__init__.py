"""Sweeps on Ray Train and Ray Tune."""
