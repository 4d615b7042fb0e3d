"""Benchmarks, entries, tokens and the scoring queue."""

import sqlalchemy as sa
from alembic import op

from rovebench_service.migrations import create_jobs_table

revision = "0001"
down_revision = None


def upgrade() -> None:
    create_jobs_table("leaderboard_jobs")
    op.create_table(
        "leaderboard_benchmarks",
        sa.Column("name", sa.String(64), primary_key=True),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("summary", sa.JSON, nullable=False),
        sa.Column("chance", sa.JSON, nullable=False),
    )
    op.create_table(
        "leaderboard_definitions",
        sa.Column(
            "benchmark",
            sa.String(64),
            sa.ForeignKey("leaderboard_benchmarks.name"),
            primary_key=True,
        ),
        sa.Column("content", sa.Text, nullable=False),
    )
    texts = ("submitter", "method", "backbone", "pretraining", "code_url", "description", "status")
    flags = ("control", "deterministic", "rerun", "withdrawn")
    documents = ("mlflow", "estimates", "headline", "self_reported", "spreads", "per_seed")
    op.create_table(
        "leaderboard_entries",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column(
            "benchmark",
            sa.String(64),
            sa.ForeignKey("leaderboard_benchmarks.name"),
            nullable=False,
            index=True,
        ),
        sa.Column("request_key", sa.String(64), unique=True),
        sa.Column("job", sa.String(32), unique=True),
        sa.Column("created", sa.Double, nullable=False),
        sa.Column("seeds", sa.Integer, nullable=False),
        sa.Column("unranked", sa.Text),
        *(sa.Column(name, sa.Text, nullable=False) for name in texts),
        *(sa.Column(name, sa.Boolean, nullable=False) for name in flags),
        *(sa.Column(name, sa.JSON, nullable=False) for name in ("settings", "files")),
        *(sa.Column(name, sa.JSON) for name in documents),
    )
    op.create_table(
        "leaderboard_tokens",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("submitter", sa.Text, nullable=False),
        sa.Column("digest", sa.String(64), nullable=False, unique=True),
        sa.Column("created", sa.Double, nullable=False),
        sa.Column("revoked", sa.Double),
    )
