"""Training a backbone with a loss."""
