"""Makes PostgreSQL hold what SQLite does: integers of 64 bits, and text with NUL in it."""

import json
import re
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Dumper, Loader
from psycopg.types.json import set_json_dumps, set_json_loads
from sqlalchemy import Column, Integer
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.postgresql.base import PGDDLCompiler
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

from agent_core.db.driver import to_json

# U+FFFF is reserved for a program's own use. It is escaped too, so every text comes back as it was.
_NUL, _MARK = "\uffff0", "\uffff1"
_JSON_NUL = re.compile(r"(\\\\)|\\u0000")


class _WideColumns(PGDDLCompiler):
    def get_column_specification(self, column: Column[Any], **options: Any) -> str:
        specification: str = super().get_column_specification(column, **options)  # type: ignore[no-untyped-call]
        return specification.replace(" INTEGER", " BIGINT").replace(" SERIAL", " BIGSERIAL")


class _AnyInteger(Integer):
    """An integer that is sent without the usual cast to 32 bits."""


class Dialect(PGDialect_psycopg):
    """SQLAlchemy's psycopg dialect, with every integer 64 bits wide."""

    supports_statement_cache = True
    ddl_compiler = _WideColumns
    colspecs = {**PGDialect_psycopg.colspecs, Integer: _AnyInteger}  # noqa: RUF012 - SQLAlchemy's own


registry.register("postgresql.chital", __name__, "Dialect")


class _TextDumper(Dumper):
    def dump(self, obj: str) -> bytes:
        return obj.replace("\uffff", _MARK).replace("\0", _NUL).encode()


class _TextLoader(Loader):
    def load(self, data: Buffer) -> str:
        return str(data, "utf-8").replace(_NUL, "\0").replace(_MARK, "\uffff")


class _NumberLoader(Loader):
    """Loads a numeric as an int or a float. Otherwise a sum of integers would be a Decimal."""

    def load(self, data: Buffer) -> int | float:
        text = bytes(data)
        return int(text) if text.lstrip(b"-").isdigit() else float(text)


def _dump_json(value: object) -> str:
    """Encode JSON with NUL replaced. A column accepts an escaped NUL, but no query can then read into it."""
    text = to_json(value).replace("\uffff", _MARK)
    return _JSON_NUL.sub(lambda found: found[1] or _NUL, text) if r"\u0000" in text else text


def _load_json(data: str | bytes) -> Any:
    text = data if isinstance(data, str) else data.decode()
    return json.loads(text.replace(_NUL, r"\u0000").replace(_MARK, "\uffff"))


def adapt(connection: psycopg.Connection[Any]) -> None:
    """Register our conversions of text, numbers and JSON on a connection."""
    connection.adapters.register_dumper(str, _TextDumper)
    connection.adapters.register_loader("text", _TextLoader)
    connection.adapters.register_loader("varchar", _TextLoader)
    connection.adapters.register_loader("numeric", _NumberLoader)
    set_json_dumps(_dump_json, connection)
    set_json_loads(_load_json, connection)
