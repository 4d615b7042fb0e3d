"""The paper's classification baselines, and the check for a telling background."""
