"""The tables as they are today. The revisions in migrations/ make them."""

from pathlib import Path

import sqlalchemy as sa

from rovebench_service.database import Schema
from rovebench_service.jobs.tables import job_tables

SCHEMA = Schema("leaderboard", Path(__file__).with_name("migrations"))
MOST_ID = 2**31 - 1

metadata = sa.MetaData()
job_tables(metadata, "leaderboard_jobs")

benchmarks = sa.Table(
    "leaderboard_benchmarks",
    metadata,
    sa.Column("name", sa.String(64), primary_key=True),
    sa.Column("state", sa.String(32), nullable=False),  # new whenever an entry changes
    sa.Column("summary", sa.JSON, nullable=False),
    sa.Column("chance", sa.JSON, nullable=False),  # the scores of random trees
)
definitions = sa.Table(
    "leaderboard_definitions",
    metadata,
    sa.Column("benchmark", sa.ForeignKey(benchmarks.c.name), primary_key=True),
    sa.Column("content", sa.Text, nullable=False),
)
entries = sa.Table(
    "leaderboard_entries",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("benchmark", sa.ForeignKey(benchmarks.c.name), nullable=False, index=True),
    sa.Column("request_key", sa.String(64), unique=True),  # of the submitter and the files
    sa.Column("job", sa.String(32), unique=True),
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("submitter", sa.Text, nullable=False),
    sa.Column("method", sa.Text, nullable=False),
    sa.Column("backbone", sa.Text, nullable=False),
    sa.Column("pretraining", sa.Text, nullable=False),
    sa.Column("code_url", sa.Text, nullable=False),
    sa.Column("description", sa.Text, nullable=False),
    sa.Column("settings", sa.JSON, nullable=False),
    sa.Column("mlflow", sa.JSON),
    sa.Column("control", sa.Boolean, nullable=False),
    sa.Column("deterministic", sa.Boolean, nullable=False),
    sa.Column("rerun", sa.Boolean, nullable=False),
    sa.Column("withdrawn", sa.Boolean, nullable=False),
    sa.Column("files", sa.JSON, nullable=False),  # each seed's name and path in the storage
    sa.Column("seeds", sa.Integer, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("unranked", sa.Text),
    sa.Column("estimates", sa.JSON),
    sa.Column("headline", sa.JSON),  # the one spread that a ranking reads
    sa.Column("spreads", sa.JSON),
    sa.Column("per_seed", sa.JSON),
    sa.Column("trials", sa.JSON),  # in a suite: `per_seed` without the trees, for the ranking
    sa.Column("self_reported", sa.JSON),  # what a rerun replaced
)
tokens = sa.Table(
    "leaderboard_tokens",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("submitter", sa.Text, nullable=False),
    sa.Column("digest", sa.String(64), nullable=False, unique=True),
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("revoked", sa.Double),
)
