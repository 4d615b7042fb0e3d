"""methods.md: what a run did, as a paragraph for a paper."""
