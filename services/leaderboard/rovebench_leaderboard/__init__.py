"""The leaderboard: benchmarks, entries that the server scores, and their ranking."""
