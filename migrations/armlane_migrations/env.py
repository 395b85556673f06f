"""Runs on the connection, and inside the transaction, that `Database.open` hands over."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
