"""The queue's tables as they are today. `rovebench_service.migrations` makes them."""

import sqlalchemy as sa


def job_tables(metadata: sa.MetaData, name: str) -> tuple[sa.Table, sa.Table]:
    """Return the jobs and their data, kept apart because SQLite rewrites a row to renew a lease."""
    columns = {
        "lease": sa.String(32),
        "cause": sa.String(16),
        "error": sa.Text(),
        **dict.fromkeys(("lease_ends", "started", "ended"), sa.Double()),
    }
    required = {
        "state": sa.String(16),
        "attempts": sa.Integer(),
        "created": sa.Double(),
        "warnings": sa.JSON(),
    }
    jobs = sa.Table(
        name,
        metadata,
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("request_key", sa.String(64), unique=True),
        *(sa.Column(column, kind) for column, kind in columns.items()),
        *(sa.Column(column, kind, nullable=False) for column, kind in required.items()),
        sa.Index(f"{name}_by_state", "state", "created"),
    )
    data = sa.Table(
        f"{name}_data",
        metadata,
        sa.Column("job", sa.ForeignKey(jobs.c.id, ondelete="CASCADE"), primary_key=True),
        sa.Column("role", sa.String(16), primary_key=True),  # payload or result
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    return jobs, data
