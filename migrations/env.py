"""Alembic's entry point. Chital passes in the connection, with its transaction already begun."""

from alembic import context

from agent_core.db.schema import metadata

context.configure(
    connection=context.config.attributes["connection"], target_metadata=metadata, render_as_batch=True
)
context.run_migrations()
