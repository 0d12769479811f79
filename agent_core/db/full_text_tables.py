"""Creates the full-text indexes along with the tables. A row's id is that of its fact or message."""

from sqlalchemy import Connection, event

from agent_core.db.tables import metadata

INDEXES = ("search_facts", "search_messages")
TOKENIZER = "porter unicode61"


@event.listens_for(metadata, "after_create")
def _create(_: object, connection: Connection, **__: object) -> None:
    run = connection.exec_driver_sql
    for name in INDEXES:
        if connection.dialect.name == "postgresql":
            run(f'CREATE TABLE {name} (rowid BIGINT PRIMARY KEY, terms TEXT[] COLLATE "C" NOT NULL)')
            run(f"CREATE INDEX ix_{name}_terms ON {name} USING gin (terms) WITH (fastupdate = off)")
        else:
            run(f"CREATE VIRTUAL TABLE {name} USING fts5(terms, tokenize='{TOKENIZER}', detail=none)")
