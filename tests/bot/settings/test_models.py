import re
from pathlib import Path

import pytest

from agent_core.llm.spec import Pricing
from bot.app.settings import load_settings
from bot.settings import SettingsError, models

URL = "http://127.0.0.1:8000/v1"
MANUAL = Path(__file__).parents[3] / "docs/start/models.md"


@pytest.fixture
def load(tmp_path):
    def load(yaml, **variables):
        (tmp_path / "config.yaml").write_text(yaml)
        return load_settings({"CHITAL_HOME": str(tmp_path), "OPENAI_BASE_URL": URL, **variables}, tmp_path)

    return load


def test_variables_are_the_defaults_of_every_model(load):
    found = load(
        "models: [{name: a, context_window: 9000, timeout: 7200.0}, {name: b, fallbacks: 'A, big'}]",
        CHITAL_MODEL="Big",
        CHITAL_CONTEXT_WINDOW="16000",
        CHITAL_MODEL_IDLE_TIMEOUT="600",
        CHITAL_MODEL_TOTAL_TIMEOUT="900",
    )
    assert [
        (m.name, m.context_window, m.idle_timeout, m.total_timeout, m.fallbacks) for m in found.models
    ] == [
        ("Big", 16000, 600, 900, ()),
        ("a", 9000, 7200, 7200, ()),
        ("b", 16000, 600, 900, ("a", "Big")),
    ]


def test_a_deerflow_entry_loads_without_a_warning(load):
    found = load("""
models:
  - &doubao
    name: doubao
    use: deerflow.models.patched_deepseek:PatchedChatDeepSeek
    api_base: http://127.0.0.1:9/v3
    max_retries: 2
    supports_vision: "false"
    supports_thinking: true
    extra_body: {top_k: 2}
    when_thinking_enabled: {extra_body: {thinking: {type: enabled}}}
    when_thinking_disabled: {extra_body: {thinking: {type: disabled}}}
    pricing: {currency: cny, input_per_million: 2, output_per_million: 8}
  - {<<: *doubao, name: quick, supports_thinking: false}
""")
    doubao, quick = found.models
    assert doubao.options == {"extra_body": {"top_k": 2, "thinking": {"type": "enabled"}}}
    assert quick.options == {"extra_body": {"top_k": 2, "thinking": {"type": "disabled"}}}
    assert (doubao.use, doubao.supports_vision, doubao.pricing) == ("", False, Pricing(2, 8, 2, "CNY"))
    assert found.warnings == ()


def test_another_class_gets_its_own_keys_and_a_missing_one_is_skipped(load):
    found = load(
        """
models:
  - {name: a, use: "langchain_core.language_models:FakeListChatModel", responses: [$WORD], fallbacks: [b]}
  - {name: b, use: "langchain_absent:Chat", api_key: $UNSET}
""",
        WORD="hi",
        OPENAI_API_KEY="not-for-it",
    )
    [model] = found.models
    assert (model.options, model.base_url, model.api_key, model.fallbacks) == (
        {"responses": ["hi"]},
        "",
        "",
        (),
    )
    assert "Install the package langchain-absent" in found.warnings[0]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("fallbacks: [nobody]", "fallbacks .* not in `models`"),
        ("context_window: 128k", "whole number"),
        ("max_concurrency: 0", "whole number"),
        ("idle_timeout: .nan", "seconds"),
        ("pricing: {input_per_million: 1}", "output_per_million .* a price"),
        ("supports_vision: perhaps", "true or false"),
        ("use: chat model", "path of a class"),
        ("use: 'langchain_absent:Chat'", "CHITAL_MODEL .* langchain-absent"),
        ("default_headers: {X-Title: 鹿}", "ASCII"),
    ],
)
def test_a_mistake_is_named(load, keys, words):
    with pytest.raises(SettingsError, match=words):
        load(f"models: [{{name: a, {keys}}}]", CHITAL_MODEL="a")


def test_the_manual_lists_every_key_and_its_examples_load(load):
    manual = MANUAL.read_text()
    table = manual.partition("| Key |")[2].partition("\n\n")[0]
    listed = {key for row in table.splitlines()[2:] for key in re.findall(r"\w+", row.split("|")[1])}
    assert listed == {*models.KEYS, *models.OPTIONS, *models.IGNORED}
    found = load(manual.partition("```yaml")[2].partition("```")[0], DEEPSEEK_API_KEY="made-up")
    assert ([model.fallbacks for model in found.models], found.warnings) == ([("local",), ()], ())
