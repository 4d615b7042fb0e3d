"""Each fold's scores of an entry in a suite. Earlier entries have none."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("leaderboard_entries", sa.Column("trials", sa.JSON))
