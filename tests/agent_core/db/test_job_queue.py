"""Procrastinate's tables are created and migrated at start."""

import shutil
from pathlib import Path

import pytest
from procrastinate.schema import SchemaManager

from agent_core.common.signals import Runnable
from agent_core.db import job_queue
from agent_core.db.database import Database
from agent_core.db.driver import TransactionRejectedError
from tests.postgres import sql

MIGRATIONS = sorted(Path(SchemaManager.get_migrations_path()).glob("*.sql"))
RECORDED = "SELECT obj_description('procrastinate_jobs'::regclass, 'pg_class')"
SHAPE = """
SELECT oid::regprocedure::text FROM pg_proc WHERE starts_with(proname, 'procrastinate')
UNION SELECT indexdef FROM pg_indexes WHERE starts_with(tablename, 'procrastinate')
UNION SELECT tgname FROM pg_trigger WHERE NOT tgisinternal
UNION SELECT concat_ws(' ', table_name, column_name, udt_name) FROM information_schema.columns
  WHERE starts_with(table_name, 'procrastinate')
"""


async def start(url):
    async with Database(url) as db:
        await db.run(job_queue.install)


def migrate_by_hand(url, last):
    for file in MIGRATIONS:
        if file.name <= last:
            sql(url, file.read_text())


@pytest.fixture
def next_release(tmp_path, monkeypatch):
    """The path of a migration that a later Procrastinate adds."""
    folder = shutil.copytree(MIGRATIONS[0].parent, tmp_path / "migrations")
    monkeypatch.setattr(SchemaManager, "get_migrations_path", lambda: str(folder))
    return folder / "99.00.00_01_pre_add_colour.sql"


async def test_an_older_schema_becomes_the_same_as_a_new_one_and_takes_jobs(postgresql_url, cluster):
    old = "03.01.00_50_post_add_heartbeat.sql"
    migrate_by_hand(postgresql_url, old)
    sql(postgresql_url, f"COMMENT ON TABLE procrastinate_jobs IS '{old}'")
    sql(postgresql_url, "INSERT INTO procrastinate_jobs (queue_name, task_name) VALUES ('kept', 'work')")

    await start(postgresql_url)

    with cluster.database() as fresh:
        await start(fresh)
        assert set(sql(postgresql_url, SHAPE)) == set(sql(fresh, SHAPE))
        assert sql(postgresql_url, RECORDED) == sql(fresh, RECORDED) == [(MIGRATIONS[-1].name,)]
    queue = job_queue.JobQueue(postgresql_url)
    await queue.enqueue([Runnable("telegram", "one")])
    await queue.aclose()
    queues = sql(postgresql_url, "SELECT queue_name FROM procrastinate_jobs ORDER BY id")
    assert queues == [("kept",), ("conversations",)]


async def test_a_schema_with_no_record_gets_each_later_migration_once(postgresql_url, next_release):
    migrate_by_hand(postgresql_url, "03.10.00")
    next_release.write_text("ALTER TABLE procrastinate_jobs ADD colour text DEFAULT '100%'")

    await start(postgresql_url)
    await start(postgresql_url)

    assert sql(postgresql_url, "SELECT colour FROM procrastinate_jobs") == []
    assert sql(postgresql_url, RECORDED) == [(next_release.name,)]

    next_release.unlink()  # a process of the older version leaves the record alone
    await start(postgresql_url)
    assert sql(postgresql_url, RECORDED) == [(next_release.name,)]


async def test_a_migration_that_fails_changes_nothing(postgresql_url, next_release):
    await start(postgresql_url)
    before = set(sql(postgresql_url, SHAPE))
    next_release.write_text("ALTER TABLE procrastinate_jobs ADD colour text; SELECT 1 / 0")

    with pytest.raises(TransactionRejectedError):
        await start(postgresql_url)

    assert set(sql(postgresql_url, SHAPE)) == before
    assert sql(postgresql_url, RECORDED) == [(MIGRATIONS[-1].name,)]
