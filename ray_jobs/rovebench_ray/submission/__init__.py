"""Sending a sweep to a cluster, through Ray's job API or as a RayJob. See docs/jobs.md."""
