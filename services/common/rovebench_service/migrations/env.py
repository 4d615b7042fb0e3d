"""Run by Alembic, inside the transaction that `Database.migrate` holds."""

from alembic import context

given = context.config.attributes
context.configure(connection=given["connection"], version_table=given["table"])
context.run_migrations()
