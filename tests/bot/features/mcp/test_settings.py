"""`mcpServers` as people write and paste it."""

import json

import pytest

from agent_core.common.redaction import SecretRedactor
from agent_core.features.mcp.settings import McpSettings
from bot.settings import SettingsError
from bot.settings.sources import Sources


@pytest.fixture
def read(tmp_path):
    def read(servers, **env):
        (tmp_path / "config.yaml").write_text(f"mcpServers: {servers}", "utf-8")
        sources = Sources({"CHITAL_HOME": str(tmp_path), **env}, tmp_path)
        read.warnings = sources.warnings
        return McpSettings.load(sources)

    return read


def test_the_usual_shape_keeps_its_letter_case(read):
    local, remote, old = read(
        """
  My-Files:
    command: npx
    args: [-y, files, --port, 8080, true, ""]
    env: {Log_Level: 2, TOKEN: $MINE}
    autoApprove: []
  GitHub:
    type: streamable-http
    url: https://example.com/mcp/?a=b
    headers: {Authorization: "Bearer ${MINE}", X-Also: Token $MINE, X-Price: a$B $$C}
    tool_call_timeout: 7.5
  知识库: {url: "localhost:8000/sse"}
  paused: {enabled: false, command: $UNSET}
  parked: {disabled: "Yes"}
""",
        MINE="abc",
    ).servers

    assert (local.name, local.command) == ("My-Files", ("npx", "-y", "files", "--port", "8080", "true", ""))
    assert local.env == {"Log_Level": "2", "TOKEN": "abc"}
    assert (remote.transport, remote.url, remote.call_seconds) == (
        "http",
        "https://example.com/mcp/?a=b",
        7.5,
    )
    assert remote.headers == {"Authorization": "Bearer abc", "X-Also": "Token abc", "X-Price": "a$B $C"}
    assert (old.name, old.transport, old.url) == ("知识库", "sse", "http://localhost:8000/sse")
    [warning] = read.warnings
    assert "autoapprove" in warning


@pytest.mark.parametrize(
    ("written", "command"),
    [
        ("command: uvx tool 'a b'", ("uvx", "tool", "a b")),
        ("command: uvx, args: tool -v", ("uvx", "tool", "-v")),
        ("command: [uvx, tool]", ("uvx", "tool")),
        ("command: /my apps/tool, args: [-v]", ("/my apps/tool", "-v")),
        ("command: tool, args: ['${A}'], env: {A: b}", ("tool", "b")),
    ],
)
def test_ways_to_write_a_command(read, written, command):
    assert read(f"{{a: {{{written}}}}}").servers[0].command == command


@pytest.mark.parametrize(
    ("written", "env", "filled"),
    [
        ("${SITE:-quay}", {}, "quay"),
        ("${SITE:-quay}", {"SITE": "dock"}, "dock"),
        ("${SITE:-quay}", {"SITE": ""}, "quay"),
        ("${env:SITE:-quay}", {}, "quay"),
        ("${SITE:-}", {}, ""),
        ("a${SITE:-}b ${SITE:-c d}:${PORT:-80}", {"PORT": "81"}, "ab c d:81"),
        ("${SITE:-https://a.example/b?c=d:-e}", {}, "https://a.example/b?c=d:-e"),
        ("${SITE:-${OTHER:-quay}}", {}, "quay"),
        ("${SITE:-${OTHER}}", {"OTHER": "pier"}, "pier"),
        ("${SITE:-${UNSET}}", {"SITE": "dock"}, "dock"),
        ('${SITE:-{"a": 1}}', {}, '{"a": 1}'),
        ("${SITE:-quay}", {"SITE": "a${OTHER:-b}"}, "a${OTHER:-b}"),
        ("$${SITE:-quay}", {}, "${SITE:-quay}"),
    ],
)
def test_a_variable_that_is_unset_or_empty_gives_way_to_its_default(read, written, env, filled):
    servers = {
        "local": {"command": "tool", "args": [written], "env": {"A": written}},
        "remote": {"url": "https://example.com", "headers": {"A": written}},
    }

    local, remote = read(json.dumps(servers), **env).servers

    assert (local.command, local.env, remote.headers) == (("tool", filled), {"A": filled}, {"A": filled})


def test_defaults_work_in_a_command_line_a_folder_and_an_address(read, tmp_path):
    local, old, remote = read(
        """
  local:
    command: ${TOOL:-/my apps/tool} --name=${WHO:-Ana's team} -v
    cwd: ${FOLDER:-work}/a
  old:
    url: ${ADDRESS:-https://example.com/sse}
  remote:
    url: https://${SITE:-quay}.example.com:${PORT:-8443}/mcp
"""
    ).servers

    assert (local.command, local.cwd) == (("/my apps/tool", "--name=Ana's team", "-v"), f"{tmp_path}/work/a")
    assert (old.transport, old.url) == ("sse", "https://example.com/sse")
    assert (remote.transport, remote.url) == ("http", "https://quay.example.com:8443/mcp")


def test_a_default_is_a_secret_only_if_it_is_named_like_one(read):
    args = ["${SITE:-north-harbour}", "${API_KEY:-hush-default}", "${LOGIN:-nobody}"]

    options = read(json.dumps({"a": {"command": "tool", "args": args}}), LOGIN="hush-variable")

    assert options.secrets == {"hush-default", "hush-variable"}


@pytest.mark.parametrize(
    ("written", "problem"),
    [
        ("{}", "needs either a command or a url"),
        ("hush", "must be a section"),
        ("{command: a, url: 'http://localhost'}", "needs either a command or a url"),
        ("{type: sse, command: a}", "needs a url"),
        ("{type: hush, command: a}", "must be one of: stdio, sse, http"),
        ("{url: 'ftp://example.com/hush'}", "must start with https://"),
        ("{url: 'https://example.com/?a=hush b'}", "is not a plain URL"),
        ("{command: a, args: [{hush: b}]}", "must be text"),
        ("{command: a 'hush}", "unclosed quote"),
        ("{command: a, env: {A=hush: }}", "a name that cannot be used"),
        ("{command: a, env: {A: 'x ${UNSET}'}}", "refers to UNSET, which is not set"),
        ("{command: a, env: {A: '${B:-hush${UNSET}}'}}", "refers to UNSET, which is not set"),
        ("{command: '${UNSET:-}'}", "is empty"),
        ("{command: a, max_calls: 0}", "must be a whole number"),
        ("{url: localhost, headers: {A: hush密}}", "not ASCII"),
        ("{url: localhost, oauth: {client_secret: hush}}", "lacks token_url and client_id"),
        ("{url: localhost, oauth: {grant_type: refresh_token}}", "lacks token_url and refresh_token"),
        ("{url: localhost, oauth: {client_id: hush}}", "has a client_id, and lacks issuer and redirect_uri"),
        ("{url: localhost, oauth: {issuer: localhost, client_secret: hush}}", "lacks client_id"),
        ("{url: localhost, oauth: {client_metadata_url: 'https://a.example/hush'}}", "lacks redirect_uri"),
        ("{url: localhost, oauth: {grant_type: password}}", "must be one of: client_credentials"),
    ],
)
def test_a_mistake_is_named_without_its_value(read, written, problem):
    with pytest.raises(SettingsError, match=problem) as raised:
        read(f"{{docs: {written}}}")

    assert "mcpservers.docs" in str(raised.value)
    assert "hush" not in str(raised.value)


@pytest.mark.parametrize(
    ("written", "signs_in"),
    [
        ("url: localhost", True),
        ("url: localhost, headers: {X-Team: a, Authorization: '${TOKEN:-}'}", True),
        ("url: localhost, oauth: {scope: a b}", True),
        ("url: localhost, oauth: false", False),
        ("url: localhost, oauth: {enabled: false}", False),
        ("url: localhost, headers: {authorization: Bearer a}", False),
        ("url: 'http://me:word@localhost'", False),
        ("url: localhost, oauth: {token_url: localhost, client_id: a, client_secret: b}", False),
        ("command: a", False),
    ],
)
def test_only_a_server_without_other_credentials_uses_a_sign_in(read, written, signs_in):
    assert bool(read(f"{{a: {{{written}}}}}").servers[0].sign_in) is signs_in


def test_secrets_are_found_wherever_they_are_and_ordinary_values_are_left(read):
    options = read(
        """
  local:
    command: docker
    args: [--api-key, hush-flag, --token=hush-joined, -e, DB_PASS=hush-pair,
      "Authorization: Bearer hush-head",
      "postgres://me:hush%2Fword@db/sales", hush0123456789abcdef, /srv/repos/2026/website, mcp-server-git,
      --no-auth, --read-only, $FOLDER]
    env:
      LOGIN: $LOGIN
      AUTH_TYPE: password
      TZ: Asia/Shanghai
      PEM_KEY: "hush-line-one\\nhush-line-two"
      HEADERS: '{"Authorization": "Bearer hush-json"}'
  remote:
    url: https://example.com/connectors/hush-in-the-long-path/mcp?k=hush%2Bquery&features=database&key=hushplain
    headers: {X-Team: hush-team, Cookie: a=hush-cookie; b=c, X-MCP-Toolsets: pull_requests, X-Env: production}
    oauth: {token_url: "https://example.com/t?code=hush-code", client_id: me, client_secret: hush-client}
""",
        LOGIN="hush-variable",
        FOLDER="/srv/documents",
    )
    redact = SecretRedactor(options.secrets).redact
    hidden = "flag joined pair head line-two json variable in-the-long-path team cookie code client"
    secrets = [
        *(f"hush-{end}" for end in hidden.split()),
        "hush/word",
        "hush+query",
        "hushplain",
        "hush0123456789abcdef",
    ]
    plain = "/srv/repos/2026/website mcp-server-git --read-only /srv/documents Asia/Shanghai pull_requests"

    assert [secret for secret in secrets if redact(secret) != "[redacted]"] == []
    for text in (plain, "connectors database production password"):
        assert redact(text) == text
    assert "hush" not in repr(options)
