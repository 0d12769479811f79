"""A folder that was set up for DeerFlow."""

import json

import pytest

from agent_core.common.data_folder import DataFolder
from agent_core.features.mcp.settings import McpSettings
from agent_core.features.memory.settings import MemorySettings
from agent_core.features.skills.importer import import_skills
from agent_core.features.skills.installer import SkillInstaller
from agent_core.features.skills.library import SkillLibrary
from agent_core.features.skills.settings import ExternalSkills
from agent_core.features.web.settings import WebSettings
from agent_core.policy.settings import Policy
from agent_core.runs.settings import SUBAGENT_TYPES, RunSettings, SubagentType
from agent_core.sandbox.settings import SandboxLimits
from bot.app.settings import load_settings
from bot.settings import SettingsError
from tests.fakes.model import ToolCall
from tests.stage import ANA, results, script

URL = "https://models.example.com/v1"
SHELL = "{name: bash}, {name: read_file}, {name: write_file}, {name: str_replace}"


def skill(name, text="Do it."):
    return f"---\nname: {name}\ndescription: Does {name}\n---\n{text}\n"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))


@pytest.fixture
def load(tmp_path):
    def load(yaml="", files=(), cwd="flow", **environ):
        write(tmp_path / "flow", {"config.yaml": f"config_version: 34\n{yaml}", **dict(files)})
        return load_settings({"CHITAL_HOME": str(tmp_path / "home"), **environ}, tmp_path / cwd)

    return load


def denied(found):
    assert {rule.effect for rule in found.sections[Policy].rules} <= {"deny", "ask"}
    return ruled(found, "deny")


def ruled(found, effect):
    return {tool for rule in found.sections[Policy].rules if rule.effect == effect for tool in rule.tools}


def test_what_is_not_used_is_one_message_and_no_namesake_is_misread(load):
    found = load(
        """
database: {backend: postgres, postgres_url: $UNSET}
memory: {enabled: true}
title: {enabled: true}
mcp_tasks: {enabled: false}
loop_detection: {enabled: true}
sandbox: {use: "deerflow.community.aio_sandbox:AioSandboxProvider", image: theirs, allow_hosts: [a.example]}
channels:
  gateway_url: http://gateway
  session: {config: {recursion_limit: 5}}
  discord: {enabled: true}
  wechat: {enabled: false, bot_token: $UNSET}
""",
        {".env": "TAVILY_API_KEY=your-tavily-api-key\nSLACK_BOT_TOKEN=xoxb-for-something-else"},
    )
    [message, slack] = found.warnings
    for name in ("database", "memory", "title", "sandbox", "channels.session", "discord", "TAVILY_API_KEY"):
        assert name in message
    assert not any(name in message for name in ("mcp_tasks", "wechat", "loop_detection"))
    assert "keeps slack off" in slack
    assert found.sandbox_limits == SandboxLimits(allow_hosts=("a.example",))
    assert (found.sections[WebSettings].provider, found.sections[RunSettings].max_steps, found.channels) == (
        "duckduckgo",
        1000,
        {},
    )
    assert found.database_url.endswith("home/chital.db")


@pytest.mark.parametrize("variable", ["DEER_FLOW_PROJECT_ROOT", "DEER_FLOW_CONFIG_PATH"])
def test_its_location_variables_lead_to_all_its_files(load, tmp_path, variable):
    files = {".env": "K=key", "extensions_config.json": {}, "skills/custom/a/SKILL.md": skill("a")}
    place = "flow" if "ROOT" in variable else "flow/config.yaml"
    found = load("models: [{name: a, api_key: $K}]", files, cwd="", **{variable: place})
    assert {file.name for file in found.files} == {".env", "config.yaml", "extensions_config.json"}
    assert (found.models[0].api_key, found.sections[ExternalSkills].folders) == (
        "key",
        (tmp_path / "flow/skills/custom",),
    )
    with pytest.raises(SettingsError, match=variable):
        load(**{variable: "absent"})


@pytest.mark.parametrize(
    ("entry", "url", "key"),
    [
        *(
            (f"use: 'deerflow.models.x:{name}', base_url: '{URL}', api_key: k", URL, "k")
            for name in ("PatchedChatMiMo", "VllmChatModel", "MindIEChatModel", "PatchedChatNew")
        ),
        (
            "use: 'deerflow.models.patched_deepseek:PatchedChatDeepSeek'",
            "https://api.deepseek.com/v1",
            "deep",
        ),
        ("use: 'deerflow.models.claude_provider:ClaudeChatModel'", "https://api.anthropic.com", "claude"),
        ("use: 'langchain_ollama:ChatOllama', base_url: 'http://box:11434/'", "http://box:11434/v1", ""),
        (f"use: 'langchain_openai:ChatOpenAI', openai_api_base: '{URL}', openai_api_key: k", URL, "k"),
    ],
)
def test_each_class_reaches_its_server_with_its_own_key(load, entry, url, key):
    keys = {"DEEPSEEK_API_KEY": "deep", "ANTHROPIC_API_KEY": "claude", "OPENAI_API_KEY": "open"}
    [model] = load(f"models: [{{name: a, {entry}}}]", **keys).models
    assert (model.base_url, model.api_key, model.use) == (url, key, "")


def test_the_session_chooses_the_model_and_a_broken_one_stops_nothing(load):
    thinking = "when_thinking_enabled: {seed: 1}, when_thinking_disabled: {seed: 2}"
    text = f"""
models:
  - {{name: broken, api_key: $UNSET}}
  - {{name: plain, api_key: k, {thinking}}}
  - {{name: deep, api_key: k, supports_thinking: true, {thinking}}}
summarization: {{model_name: broken}}
memory: {{model_name: plain}}
channels: {{session: {{context: {{model_name: deep, thinking_enabled: true}}}}}}"""
    found = load(text)
    assert [(model.name, model.options["seed"]) for model in found.models] == [("deep", 1), ("plain", 2)]
    assert (found.sections[RunSettings].summary_model, found.sections[MemorySettings].memory_model) == (
        None,
        "plain",
    )
    assert "models[0].api_key" in found.warnings[1]
    assert (
        load(text.replace("thinking_enabled: true", "thinking_enabled: false")).models[0].options["seed"] == 2
    )
    with pytest.raises(SettingsError, match="UNSET"):
        load("models: [{name: broken, api_key: $UNSET}]")


@pytest.mark.parametrize(
    ("tool", "expected", "warning"),
    [
        ("ddg_search.tools:t'", ("duckduckgo", "", ""), ""),
        ("tavily.tools:t'", ("tavily", "tv", ""), ""),
        ("brave.tools:t', api_key: $MINE", ("brave", "mine", ""), ""),
        ("searxng.tools:t', base_url: 'http://find:8080'", ("searxng", "", "http://find:8080"), ""),
        ("infoquest.tools:t'", ("tavily", "tv", ""), "needs INFOQUEST_API_KEY. Searches go to Tavily"),
        ("serper.tools:t'", ("tavily", "tv", ""), "Searches go to Tavily"),
    ],
)
def test_the_search_tool_chooses_the_provider(load, tool, expected, warning):
    text = f"tools: [{SHELL}, {{name: web_fetch}}, {{name: web_search, use: 'deerflow.community.{tool}}}]"
    found = load(text, TAVILY_API_KEY="tv", INFOQUEST_API_KEY="your-infoquest-api-key", MINE="mine")
    assert (
        found.sections[WebSettings].provider,
        found.sections[WebSettings].key,
        found.sections[WebSettings].url,
    ) == expected
    assert [warning in line for line in found.warnings[1:]] == [True] * bool(warning)


def test_what_it_allowed_beyond_us_is_refused_and_what_it_forbade_stays_so(load):
    found = load(
        """
sandbox: {use: "deerflow.sandbox.local:LocalSandboxProvider", allow_host_bash: true, mounts: [{host_path: /}]}
tools: [{name: web_fetch, allow_private_addresses: true},
        {name: read_file}, {name: bash}, {name: str_replace}]
guardrails: {enabled: true, provider: {use: "x:AllowlistProvider", config: {denied_tools: [bash, git_push]}}}
token_budget: {enabled: true, max_tokens: 5000}
authorization: {enabled: true}
memory: {enabled: false}
""",
        {"extensions_config.json": {"mcpServers": {"git": {"command": "g"}}, "mcpInterceptors": ["a:b"]}},
    )
    assert denied(found) == {"bash", "write_file", "git__push", "memory_add", "memory_search"}
    assert not found.sections[MemorySettings].memory_learning
    assert {"read_file", "web_fetch", "*__*"} <= ruled(found, "ask")
    assert (
        found.sandbox,
        found.sections[WebSettings].allow_private,
        found.sections[WebSettings].provider,
    ) == (
        "auto",
        (),
        None,
    )
    assert found.sections[RunSettings].max_tokens == 5000
    for words in ("host_bash", "mounts", "private_addr", "authorization", "interceptors"):
        assert sum(words in line for line in found.warnings[1:]) == 1


def test_an_allowlist_waives_nothing_and_another_guardrail_gives_way_to_approvals(load):
    text = "guardrails: {enabled: true, provider: {use: 'x:%s', config: {allowed_tools: [ls]}}}"
    assert {"bash", "ls"} & denied(load(text % "AllowlistProvider")) == {"bash"}
    assert "NOT enforced" in load(text % "Passport").warnings[1]
    assert "bash" in ruled(load(text % "Passport"), "ask")
    assert not ruled(load(text % "Passport" + "\npolicy: {approval_minutes: 30}"), "ask")


def test_a_channel_starts_only_if_enabled_and_says_that_it_admits_nobody(load):
    found = load(
        """channels:
  telegram: {bot_token: t}
  slack: {enabled: true, bot_token: b, app_token: a, allowed_users: []}
  feishu: {enabled: true, app_id: i, app_secret: s}
  wecom: {enabled: true, bot_id: i, bot_secret: s}""",
        WECOM_ALLOWED_USERS="ana",
    )
    assert set(found.channels) == {"slack", "feishu", "wecom"}
    assert {name for name, users in found.allowed.items() if users} == {"wecom"}
    assert [line.split(".")[1] for line in found.warnings if "admits nobody" in line] == ["slack", "feishu"]


def test_its_sub_agents_become_kinds(load):
    kinds = (
        load("""subagents:
  timeout_seconds: 1800
  agents: {bash: {max_turns: 7}, poet: {max_turns: 9}}
  custom_agents:
    poet: {description: D, system_prompt: P, model: inherit, timeout_seconds: 61,
           tools: [ls, bash], disallowed_tools: [bash]}""")
        .sections[RunSettings]
        .kinds
    )
    assert set(kinds) == {*SUBAGENT_TYPES, "poet"}
    assert kinds["poet"] == SubagentType(
        description="D", prompt="P", tools=("ls",), max_steps=9, max_minutes=2
    )
    assert (kinds["code"].max_steps, kinds["code"].max_minutes) == (7, 30)


def test_of_a_repeated_section_the_later_counts(load):
    found = load("token_budget: {enabled: false}\ntoken_budget: {enabled: true, max_tokens: 9}")
    assert (found.sections[RunSettings].max_tokens, "Line 3" in found.warnings[1]) == (9, True)


def test_mcp_servers_are_filled_in_as_it_does_and_a_broken_one_is_only_off(load):
    env = {"A": "$TOKEN", "B": "$UNSET", "PASSWORD": "pa$$ $HOME"}
    oauth = {"token_url": URL, "grant_type": "refresh_token", "refresh_token": "hush-refresh"}
    servers = {
        "local": {"type": "stdio", "command": "tool", "env": env, "url": None, "headers": {}},
        "far": {"transport": "http", "url": URL, "headers": {"X": "Bearer $TOKEN"}, "oauth": oauth},
        "off": {"enabled": False, "url": "", "env": {"API_KEY": "hush-unused"}},
        "broken": {"type": "http", "url": "$UNSET"},
    }
    found = load(files={"extensions_config.json": {"mcpServers": servers}}, TOKEN="hush-token")
    local, far = found.sections[McpSettings].servers
    assert local.env == {"A": "hush-token", "B": "", "PASSWORD": "pa$$ $HOME"}
    assert (far.headers, far.oauth.refresh_token) == ({"X": "Bearer hush-token"}, "hush-refresh")
    assert found.secrets >= {"hush-token", "hush-refresh", "hush-unused"}
    assert [line.rpartition(". ")[2] for line in found.warnings[1:]] == [
        "As in DeerFlow, it is empty.",
        "That server is off.",
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [('{\n"a": 1,\n}', "Line [23] of"), ('{"a": 1, "a": 2}', "twice"), ("[" * 40 + "]" * 40, "levels")],
)
def test_a_damaged_extensions_file_gets_one_line(load, text, words):
    with pytest.raises(SettingsError, match=words):
        load(files={"extensions_config.json": text})


def test_its_skills_are_copied_and_followed_but_an_admins_choice_stands(load, tmp_path, caplog):
    (home := DataFolder(tmp_path / "home")).create()

    def start(files=()):
        import_skills(home, load(files=files).sections[ExternalSkills])
        return SkillLibrary(home).current().skills

    off = {"skills": {name: {"enabled": False} for name in ("b", "research", "../escape")}}
    write(home.skills, {"mine/SKILL.md": skill("mine", "ours")})
    files = {f"skills/custom/{name}/SKILL.md": skill(name) for name in ("b", "gone", "mine")}
    files |= {"skills/custom/team/a_1/SKILL.md": skill("a"), "skills/custom/bad/SKILL.md": "no header"}
    found = start(files | {"extensions_config.json": off, "skills/custom/b/.env": "KEY=hush"})
    assert found["a"].path == "/mnt/skills/custom/team/a_1/SKILL.md"
    assert {name for name in found if found[name].disabled} == {"b", "research"}
    assert not (found["b"].folder / ".env").exists()
    assert "ours" in (home.skills / "mine/SKILL.md").read_text()
    assert caplog.text.count("is not taken") == 2

    SkillInstaller(home).remove("gone")
    SkillInstaller(home).switch("research", on=True)
    found = start({"skills/custom/b/SKILL.md": skill("b", "newer")})
    assert "newer" in (found["b"].folder / "SKILL.md").read_text()
    assert ("gone" in found, found["b"].disabled, found["research"].disabled) == (False, True, False)
    assert not start({"extensions_config.json": {}})["b"].disabled


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff", b'{"copies": 1}'])
def test_a_damaged_ledger_of_copies_is_named_and_left_alone(load, tmp_path, caplog, content):
    (home := DataFolder(tmp_path / "home")).create()
    (ledger := home.root / "adopted-skills.json").write_bytes(content)
    import_skills(home, load(files={"skills/custom/b/SKILL.md": skill("b")}).sections[ExternalSkills])
    assert f"{ledger} is damaged" in caplog.text
    assert ledger.read_bytes() == content and not SkillLibrary(home).current().find("b")


def test_a_users_own_skills_are_shared_only_if_there_is_no_other_user(load):
    [folder] = (
        load(files={"backend/.deer-flow/users/ana/skills/custom/a/SKILL.md": ""})
        .sections[ExternalSkills]
        .folders
    )
    assert folder.parts[-3:] == ("ana", "skills", "custom")
    found = load(files={"backend/.deer-flow/users/ben/memory.json": ""})
    assert (found.sections[ExternalSkills].folders, "belong to single users" in found.warnings[1]) == (
        (),
        True,
    )


async def test_the_bot_runs_from_its_folder_with_its_skill_and_its_guardrail(stage):
    config = f"""
config_version: 34
models:
  - name: {stage.env.pop("CHITAL_MODEL")}
    use: deerflow.models.patched_deepseek:PatchedChatDeepSeek
    api_base: {stage.env.pop("OPENAI_BASE_URL")}
    api_key: $VENDOR_API_KEY
channels: {{telegram: {{enabled: true, bot_token: $TELEGRAM_BOT_TOKEN}}}}
guardrails:
  enabled: true
  provider: {{use: "x:AllowlistProvider", config: {{denied_tools: [write_file]}}}}
"""
    dotenv = f"VENDOR_API_KEY={stage.env.pop('OPENAI_API_KEY')}"
    write(
        stage.folder,
        {"config.yaml": config, ".env": dotenv, "skills/custom/a/SKILL.md": skill("a", "Rhyme.")},
    )
    stage.model.respond = script(
        ToolCall("read_file", {"path": "/mnt/skills/custom/a/SKILL.md"}),
        ToolCall("write_file", {"path": "/mnt/user-data/outputs/poem.txt", "content": "x"}),
        "done",
    )
    await stage.start(CHITAL_SANDBOX="none")

    await stage.ask(ANA, "a poem")

    read, written = results(stage.model.requests[-1])
    assert "Rhyme." in read
    assert "policy" in written
    assert not list(stage.home.rglob("poem.txt"))
