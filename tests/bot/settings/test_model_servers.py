"""Which server, key and API the settings give a model. Nothing here opens a connection."""

import pytest

from agent_core.llm.servers import ANTHROPIC_URL, OPENAI_URL
from bot.app.settings import load_settings
from bot.settings import SettingsError

LOCAL, GATEWAY = "http://127.0.0.1:8000/v1", "http://127.0.0.1:9000"
AZURE, VERSION = "https://shop.openai.azure.com", "?api-version=2025-04-01-preview"
OPENAI = {"OPENAI_BASE_URL": LOCAL, "OPENAI_API_KEY": "open"}
ANTHROPIC = {"ANTHROPIC_BASE_URL": GATEWAY, "ANTHROPIC_API_KEY": "claude"}


@pytest.fixture
def load(tmp_path):
    def load(yaml="", **variables):
        (tmp_path / "config.yaml").write_text(yaml)
        return load_settings({"CHITAL_HOME": str(tmp_path), **variables}, tmp_path)

    return load


def servers(settings):
    return [(model.base_url, model.api_key, model.api) for model in settings.models]


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"ANTHROPIC_API_KEY": "claude"}, (ANTHROPIC_URL, "claude", "anthropic")),
        (ANTHROPIC, (GATEWAY, "claude", "anthropic")),
        ({"ANTHROPIC_BASE_URL": GATEWAY}, (GATEWAY, "", "anthropic")),
        (ANTHROPIC | OPENAI, (LOCAL, "open", "auto")),
        (ANTHROPIC | {"OPENAI_API_KEY": "open"}, (OPENAI_URL, "open", "auto")),
        (ANTHROPIC | {"OPENAI_BASE_URL": LOCAL}, (GATEWAY, "claude", "anthropic")),
        ({"OPENAI_BASE_URL": LOCAL, "ANTHROPIC_API_KEY": "claude"}, (LOCAL, "", "auto")),
        (ANTHROPIC | OPENAI | {"CHITAL_MODEL_API": "Anthropic"}, (GATEWAY, "claude", "anthropic")),
        (OPENAI | {"CHITAL_MODEL_API": "anthropic"}, (LOCAL, "open", "anthropic")),
        (
            OPENAI | {"CHITAL_MODEL_API": "anthropic", "ANTHROPIC_BASE_URL": GATEWAY},
            (GATEWAY, "", "anthropic"),
        ),
        (OPENAI | {"CHITAL_MODEL_API": "responses"}, (LOCAL, "open", "responses")),
        (ANTHROPIC | {"CHITAL_MODEL_API": "chat"}, (f"{GATEWAY}/v1", "claude", "chat")),
        ({"OPENAI_API_KEY": "sk-ant-1"}, (ANTHROPIC_URL, "sk-ant-1", "anthropic")),
    ],
)
def test_the_variables_choose_one_server_with_its_own_key(load, variables, expected):
    found = load(CHITAL_MODEL="m", **variables)
    assert (servers(found), found.warnings) == ([expected], ())


def test_a_key_is_never_lent_to_another_server(load):
    with pytest.raises(SettingsError, match="Set ANTHROPIC_API_KEY"):
        load(CHITAL_MODEL="m", CHITAL_MODEL_API="anthropic", OPENAI_API_KEY="open")
    found = load(
        f"""
models:
  - {{name: a, api: anthropic}}
  - {{name: b, api: anthropic, base_url: "http://127.0.0.1:7"}}
  - {{name: c, base_url: "{GATEWAY}/v1/messages"}}
  - {{name: d, api_key: own}}
  - {{name: e, api_key: $ANTHROPIC_API_KEY}}
""",
        **ANTHROPIC,
    )
    assert servers(found) == [
        (GATEWAY, "claude", "anthropic"),
        ("http://127.0.0.1:7", "", "anthropic"),
        (f"{GATEWAY}/v1", "claude", "anthropic"),
        (OPENAI_URL, "own", "auto"),
        (GATEWAY, "claude", "anthropic"),
    ]


def test_the_api_variable_leaves_other_servers_alone(load):
    text = f"models: [{{name: a, base_url: '{LOCAL}'}}, {{name: b}}, {{name: c, base_url: '{GATEWAY}'}}]"
    found = load(text, CHITAL_MODEL_API="responses", **OPENAI)
    assert [model.api for model in found.models] == ["responses", "responses", "auto"]
    with pytest.raises(SettingsError, match="must be one of: auto, chat, responses, anthropic"):
        load("models: [{name: a, api: messages}]", **OPENAI)


@pytest.mark.parametrize(
    ("pasted", "url", "api"),
    [
        (f"/openai/deployments/big/chat/completions{VERSION}", f"/openai/deployments/big{VERSION}", "auto"),
        (f"/openai/responses{VERSION}", f"/openai{VERSION}", "responses"),
        ("/openai/v1/", "/openai/v1", "auto"),
        ("/", "/openai/v1", "auto"),
        ("/anthropic/v1/messages", "/anthropic/v1", "anthropic"),
    ],
)
def test_azures_urls_work_as_copied(load, pasted, url, api):
    found = load(CHITAL_MODEL="big", OPENAI_BASE_URL=AZURE + pasted, OPENAI_API_KEY="k")
    assert servers(found) == [(AZURE + url, "k", api)]


@pytest.mark.parametrize(
    "variables",
    [
        {"OPENAI_BASE_URL": f"{AZURE}/openai/deployments/big/chat/completions{VERSION}"},
        {"OPENAI_BASE_URL": f"{AZURE}/openai/responses{VERSION}"},
        {"CHITAL_TRANSCRIPTION_URL": f"{AZURE}/openai/deployments/ears/audio/transcriptions{VERSION}"},
    ],
)
def test_transcription_on_azure_goes_to_its_own_deployment(load, variables):
    found = load(CHITAL_TRANSCRIPTION_MODEL="ears", **variables)
    assert found.transcriber.base_url == f"{AZURE}/openai/deployments/ears{VERSION}"


@pytest.mark.parametrize("version", ["", "config_version: 1"])
def test_deerflows_classes_choose_the_api_and_keep_their_keys(load, version):
    found = load(
        f"""{version}
models:
  - {{name: a, use: "langchain_openai:ChatOpenAI", use_responses_api: true, output_version: responses/v1}}
  - {{name: b, use: "langchain_anthropic:ChatAnthropic", top_k: 5, betas: [x], stop_sequences: [END]}}
  - name: c
    use: deerflow.models.claude_provider:ClaudeChatModel
    enable_prompt_caching: true
    supports_thinking: true
    when_thinking_enabled: {{thinking: {{type: adaptive}}}}
""",
        **OPENAI | ANTHROPIC,
    )
    assert servers(found) == [(LOCAL, "open", "responses"), *[(GATEWAY, "claude", "anthropic")] * 2]
    assert [(model.use, model.options) for model in found.models] == [
        ("", {}),
        ("", {"top_k": 5, "betas": ["x"], "stop_sequences": ["END"]}),
        ("", {"extra_body": {"thinking": {"type": "adaptive"}}}),
    ]
    assert not any("models[" in warning for warning in found.warnings)


def test_a_price_for_cache_writes_can_be_set(load):
    prices = "input_per_million: 2, output_per_million: 8, input_cache_write_per_million: 5"
    [model] = load(f"models: [{{name: a, pricing: {{{prices}}}}}]", **OPENAI).models
    assert model.usage(3_000_000, 0, 0, cache_written=1_000_000).cost == 9
