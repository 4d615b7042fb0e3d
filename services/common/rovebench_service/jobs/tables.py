"""The queue's tables as they are today. `rovebench_service.migrations` makes them."""

import sqlalchemy as sa


def job_tables(metadata: sa.MetaData, name: str) -> tuple[sa.Table, sa.Table]:
    """Return the jobs and their data, kept apart because SQLite rewrites a row to renew a lease."""
    jobs = sa.Table(
        name,
        metadata,
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("request_key", sa.String(64), unique=True),
        sa.Column("state", sa.String(16), nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("lease", sa.String(32)),  # new with each claim
        sa.Column("created", sa.Double, nullable=False),  # times are seconds since 1970
        *(sa.Column(time, sa.Double) for time in ("lease_ends", "started", "ended")),
        sa.Column("cause", sa.String(16)),
        sa.Column("error", sa.Text),
        sa.Column("warnings", sa.JSON, nullable=False),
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
