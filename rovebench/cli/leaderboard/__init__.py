"""`rovebench leaderboard` and `rovebench submit`"""
