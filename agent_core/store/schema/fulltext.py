"""Full-text indexes. A row's id is that of its fact or message."""

from sqlalchemy import DDL, event

from agent_core.store.schema.core import metadata

for _name in ("search_facts", "search_messages"):
    _create = f"CREATE VIRTUAL TABLE {_name} USING fts5(terms, tokenize='porter unicode61', detail=none)"
    event.listen(metadata, "after_create", DDL(_create))  # type: ignore[no-untyped-call]
