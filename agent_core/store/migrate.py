"""Brings the tables up to date. Alembic costs time and 10 MB, so it is loaded only to change old ones."""

from sqlalchemy import inspect, text

from agent_core.bundled import MIGRATIONS
from agent_core.store.database import StoreError, Transaction
from agent_core.store.schema import REVISION, metadata


def upgrade(tx: Transaction) -> None:
    if not inspect(tx.connection).has_table("alembic_version"):
        metadata.create_all(tx.connection, checkfirst=False)  # a test holds this equal to the migrations
        tx.execute(text("CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY)"))
        tx.execute(text("INSERT INTO alembic_version VALUES (:revision)"), {"revision": REVISION})
        return
    found = tx.execute(text("SELECT version_num FROM alembic_version")).scalar_one()
    if found > REVISION:
        raise StoreError("it was written by a newer Chital; install that version again")
    if found < REVISION:
        apply_migrations(tx)


def apply_migrations(tx: Transaction) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": tx.connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
