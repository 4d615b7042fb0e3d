"""Alembic's environment, and steps that several services' revisions share. Never edit a step."""

import sqlalchemy as sa
from alembic import op


def create_jobs_table(name: str) -> None:
    op.create_table(
        name,
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("request_key", sa.String(64), unique=True),
        sa.Column("state", sa.String(16), nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("lease", sa.String(32)),
        sa.Column("lease_ends", sa.Double),
        sa.Column("created", sa.Double, nullable=False),
        sa.Column("started", sa.Double),
        sa.Column("ended", sa.Double),
        sa.Column("cause", sa.String(16)),
        sa.Column("error", sa.Text),
        sa.Column("warnings", sa.JSON, nullable=False),
    )
    op.create_index(f"{name}_by_state", name, ["state", "created"])
    op.create_table(
        f"{name}_data",
        sa.Column(
            "job", sa.String(32), sa.ForeignKey(f"{name}.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("role", sa.String(16), primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
