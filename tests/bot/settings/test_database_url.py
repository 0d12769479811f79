import pytest
from psycopg.conninfo import conninfo_to_dict

from agent_core.db.database import describe
from bot.app.settings import load_settings
from bot.settings import SettingsError
from tests.postgres import sql


def read(folder, url):
    return load_settings({"CHITAL_HOME": str(folder), "CHITAL_DATABASE_URL": url}, folder).database_url


@pytest.mark.parametrize(
    ("url", "password", "shown"),
    [
        ("postgres://me:made-up@db/chital", "made-up", "me@db/chital"),
        ("PostgreSQL+asyncpg://me:m@de#up:[1] 50%@db:5433/chital", "m@de#up:[1] 50%", "me@db:5433/chital"),
        ("postgresql+psycopg2://me:made%2Fup@[::1]:1,b:2/c?sslmode=require", "made/up", "me@[::1]:1,b:2/c"),
        ("postgresql:///chital?host=/run/postgresql&password=made=up", "made=up", "/chital"),
    ],
)
def test_a_url_is_read_as_people_write_it_and_shown_without_its_password(tmp_path, url, password, shown):
    found = read(tmp_path, url)
    assert (conninfo_to_dict(found)["password"], describe(found)) == (password, f"postgresql://{shown}")


@pytest.mark.parametrize("rest", ["me:made/up@db/c", "me:12/made@db/c", "me:made?up@db", "me:made-up/chital"])
def test_a_password_that_could_pass_for_another_part_is_refused(tmp_path, rest):
    with pytest.raises(SettingsError, match="%2F") as raised:
        read(tmp_path, f"postgresql://{rest}")
    assert "made" not in str(raised.value)


@pytest.mark.heavy
async def test_an_ordinary_user_can_log_in_and_no_command_prints_a_password(stage, cluster):
    sql(cluster.url(), "CREATE USER team PASSWORD 'm@de#up'")
    sql(cluster.url(), "CREATE DATABASE team OWNER team")
    stage.env["CHITAL_DATABASE_URL"] = f"postgres://team:m@de#up@127.0.0.1:{cluster.port}/team"
    assert (await stage.command("chat", "hello"))[:2] == (0, "ok\n")
    code, out, _ = await stage.command("doctor")
    assert f"team@127.0.0.1:{cluster.port}/team" in out
    assert "de#up" not in out and "de%23up" not in out

    stage.env["CHITAL_DATABASE_URL"] = f"postgres://team:wr0ng@127.0.0.1:{cluster.port}/team"
    for command in (["run"], ["doctor"], ["backup", "b.zip"]):
        code, out, err = await stage.command(*command)
        assert code and "password authentication failed" in out + err
        assert "wr0ng" not in out + err
