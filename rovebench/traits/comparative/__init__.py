"""What traits say on a tree that is already known. See docs/signal.md."""
