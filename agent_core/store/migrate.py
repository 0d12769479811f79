"""Brings the tables up to date. Alembic is slow to import, so it is loaded only when there is work for it."""

from sqlalchemy import inspect, text

from agent_core.bundled import MIGRATIONS
from agent_core.store.database import StoreError, Transaction
from agent_core.store.schema import REVISION


def upgrade(tx: Transaction) -> None:
    if inspect(tx.connection).has_table("alembic_version"):
        found = tx.execute(text("SELECT version_num FROM alembic_version")).scalar_one()
        if found == REVISION:
            return
        if found > REVISION:
            raise StoreError("it was written by a newer Chital; install that version again")

    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": tx.connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
