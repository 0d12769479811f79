"""Settings that arrive as mounted files."""

import os

import pytest

from agent_core.features.mcp.settings import McpSettings
from bot.app.settings import load_settings
from bot.settings import SettingsError

KEY = "sk-very-secret-0123456789"


@pytest.fixture
def load(tmp_path):
    def load(files, **environ):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_settings(
            {"CHITAL_HOME": str(tmp_path / "home"), "CHITAL_MODEL": "m", **environ}, tmp_path
        )

    return load


@pytest.mark.parametrize("content", [KEY, f"{KEY}\n", f"\ufeff{KEY} \r\n"])
def test_a_key_in_a_file_is_used_redacted_and_hidden(load, tmp_path, content):
    found = load({"key": content}, OPENAI_API_KEY_FILE="key")
    assert (found.models[0].api_key, found.secrets, found.warnings) == (KEY, {KEY}, ())
    assert found.files == (tmp_path / "key",)


def test_any_name_can_come_from_a_file_and_only_ours_may_be_no_secret(load):
    files = {
        "config.yaml": "models: [{name: m, api_key: $VENDOR}]\n"
        "mcpServers: {a: {command: a, env: {PEM: $PEM}}}",
        ".env": "HTTPS_PROXY=http://me:${WORD}@proxy:1",
        "vendor": "$notavariable",
        "pem": "first line\nsecond line\n",
        "word": "sesame-open",
        "zone": "Asia/Shanghai",
    }
    found = load(files, VENDOR_FILE="vendor", PEM_FILE="pem", WORD_FILE="word", CHITAL_TIMEZONE_FILE="zone")
    assert found.sections[McpSettings].servers[0].env == {"PEM": "first line\nsecond line"}
    assert (found.models[0].api_key, str(found.timezone)) == ("$notavariable", "Asia/Shanghai")
    assert found.network["HTTPS_PROXY"] == "http://me:sesame-open@proxy:1"
    assert found.secrets >= {"$notavariable", "second line", "sesame-open"}
    assert ("Asia/Shanghai" in found.secrets, found.warnings) == (False, ())


def test_the_higher_source_wins_whichever_form_it_has(load):
    assert (
        load({"key": KEY, ".env": "OPENAI_API_KEY=old"}, OPENAI_API_KEY_FILE="key").models[0].api_key == KEY
    )
    assert load({".env": "OPENAI_API_KEY_FILE=absent"}, OPENAI_API_KEY="new").models[0].api_key == "new"


def test_a_folder_is_read_as_kubernetes_mounts_it(load, tmp_path):
    (folder := tmp_path / "mounted").mkdir()
    (folder / "..data").symlink_to("..2026")
    (folder / "openai-api-key").symlink_to("..data/openai-api-key")
    files = {"mounted/..2026/openai-api-key": KEY, "mounted/keystore": b"\xff\0", "mounted/CHITAL_MODEL": "x"}
    found = load(files, CHITAL_SECRETS_DIR="mounted")
    assert (found.models[0].api_key, found.models[0].name, found.warnings) == (KEY, "m", ())
    assert folder in found.files


def test_other_programs_file_variables_are_left_alone(load):
    found = load({}, OPENAI_API_KEY=KEY, LOG_FILE="absent", POSTGRES_PASSWORD_FILE="/", POSTGRES_PASSWORD="x")
    assert (found.files, found.warnings) == ((), ())
    [warning] = load({"a.yaml": "a: b"}, OPENAI_API_KEY=KEY, CHITAL_CONFIG_FILE="a.yaml").warnings
    assert "CHITAL_CONFIG_FILE" in warning


@pytest.mark.parametrize(
    ("files", "environ", "words"),
    [
        ({"key": KEY}, {"OPENAI_API_KEY": KEY}, "beside OPENAI_API_KEY"),
        ({}, {}, "OPENAI_API_KEY_FILE .* names no file"),
        ({}, {"OPENAI_API_KEY_FILE": KEY}, "names no file"),
        ({}, {"OPENAI_API_KEY_FILE": "pipe"}, "names no file"),
        ({}, {"OPENAI_API_KEY_FILE": "$OPENAI_API_KEY"}, "not set"),
        ({"key": "\n"}, {}, "is empty"),
        ({"key": f"{KEY}\nmore"}, {}, "line break"),
        ({"key": b"\xff"}, {}, "UTF-8"),
        ({"key": KEY}, {"CHITAL_SECRETS_DIR": "absent"}, "names no folder"),
        ({"key": KEY, ".env": "A_FILE=key\nB=${A}"}, {}, "before its mounted file"),
    ],
)
def test_a_mistake_gets_one_line_without_the_secret(load, tmp_path, files, environ, words):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(SettingsError, match=words) as caught:
        load(files, **{"OPENAI_API_KEY_FILE": "key", **environ})
    assert KEY not in str(caught.value)
