"""The leaderboard for people: its pages, its exports and a static copy of both."""
