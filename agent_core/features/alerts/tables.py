"""The database tables of alerts and their hooks."""

from sqlalchemy import Boolean, Column, Double, ForeignKey, Index, Integer, Table, Text

from agent_core.db.tables import metadata

hooks = Table(
    "hooks",
    metadata,
    Column("name", Text, primary_key=True),
    Column("configured", Text, nullable=False),  # "platform:chat"; the chat's id may have changed since
    Column("room_id", ForeignKey("rooms.id"), nullable=False),
    Column("rested_at", Double, nullable=False, default=0),  # when its rate limit allows a full burst again
    Column("digest_at", Double, nullable=False, default=0),  # when the last digest was posted
)

# One row is one firing, with its repeats and its flapping.
alerts = Table(
    "alerts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("hook", Text, nullable=False),
    Column("fingerprint", Text, nullable=False),
    Column("status", Text, nullable=False),  # firing, resolved, or lapsed: it fired again without resolving
    Column("title", Text, nullable=False),
    Column("summary", Text, nullable=False),
    Column("labels", Text, nullable=False),
    Column("link", Text, nullable=False),
    Column("payload", Text, nullable=False),
    Column("starts_at", Double),  # by the sender's clock
    Column("created_at", Double, nullable=False),
    Column("heard_at", Double, nullable=False),
    Column("changed_at", Double, nullable=False),
    Column("changes", Integer, nullable=False, default=0),  # between firing and resolved
    # What has been posted to the chat
    Column("due_at", Double),  # when the next message is due
    Column("told", Text, nullable=False, default=""),  # the status that was last posted
    Column("told_at", Double, nullable=False, default=0),
    Column("folded", Boolean, nullable=False, default=False),  # it appears only in digests
    Column("room_id", ForeignKey("rooms.id")),
    Column("threaded", Boolean, nullable=False, default=False),
    Column("unsent", Text, index=True),  # the outbox key of its first message, until that is sent
    Column("message_id", Text, nullable=False, default=""),
    Column("chat", Text, nullable=False, default=""),  # the chat that `message_id` belongs to
    # Its investigation
    Column("granted_at", Double),
    Column("waiting", Boolean, nullable=False, default=False, index=True),
    Index(None, "hook", "fingerprint"),
    Index(None, "hook", "due_at"),
    Index(None, "hook", "granted_at"),
    Index(None, "room_id", "status"),
    sqlite_autoincrement=True,  # people know an alert by its id
)
