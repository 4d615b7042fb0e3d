"""What the phylogeny, evaluation and leaderboard services share. See docs/services.md."""
