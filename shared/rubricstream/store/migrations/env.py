"""Alembic's entry point. It runs inside the transaction that opens the store."""

from alembic import context

from rubricstream.store.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE, render_as_batch=True)
context.run_migrations()
