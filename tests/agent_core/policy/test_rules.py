"""Rules as people write them, and what they decide."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_core.common.roles import Role
from agent_core.common.translation import code_block
from agent_core.policy.rules import ASK, CallDeniedError, Permissions, ToolAction, decide, format_arguments
from agent_core.policy.settings import Policy, Rule
from bot.app.settings import load_settings
from bot.settings import SettingsError
from channels.telegram.markup import render

RULES = """
policy:
  rules:
    - {server: Pager Duty, effect: deny, role: member}
    - {Server: github, Tool: "get_*, list_*", Effect: Allow}
    - {tool: [bash], room: "Telegram: -100", approvals: "2"}
    - {tool: restart, effect: allow}
    - {tool: wipe, approvals: 3}
"""
ISSUE = ToolAction("github__get_issue", "{}", server="github", alias="get_issue", default_rule=ASK)
PAGE = ToolAction("page", "{}", server="pager duty", default_rule=ASK)


def runbook(name):
    return ToolAction("runbook", "", alias=name, default_rule=Rule(effect="ask", approvals=1), binding=True)


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "config.yaml").write_text(text)
        return load_settings({"CHITAL_HOME": str(tmp_path)}, tmp_path).sections[Policy]

    return load


@pytest.mark.parametrize(
    ("act", "role", "room", "expected"),
    [
        (ISSUE, "member", "telegram:1", ("allow", None)),
        (ISSUE, "viewer", "telegram:1", "denied"),  # no rule lifts read-only
        (
            ToolAction("github__merge", "{}", server="github", alias="merge", default_rule=ASK),
            "admin",
            "",
            ("ask", None),
        ),
        (
            ToolAction("fs__restart", "{}", server="fs", alias="restart", default_rule=ASK),
            "admin",
            "",
            ("ask", None),
        ),
        (ToolAction("fs__wipe", "{}", server="fs", alias="wipe", default_rule=ASK), "admin", "", ("ask", 3)),
        (PAGE, "member", "", "denied"),
        (PAGE, "operator", "", ("ask", None)),
        (ToolAction("bash", "{}"), "admin", "telegram:-100", ("ask", 2)),
        (ToolAction("bash", "{}"), "member", "telegram:-1001", ("allow", None)),
        (ToolAction("bash", "{}", min_role=Role.admin), "operator", "", "denied"),
        (runbook("restart"), "admin", "", ("ask", 1)),
        (runbook("wipe"), "admin", "", ("ask", 3)),
    ],
)
def test_the_first_rule_that_matches_decides(load, act, role, room, expected):
    try:
        rule = decide(load(RULES), act, Permissions(Role[role], (room,)))
    except CallDeniedError:
        assert expected == "denied"
    else:
        assert (rule.effect, rule.approvals) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("policy: {rule: []}", "not one of: rules"),
        ("policy: {rules: [{tools: bash, effect: allow}]}", "Check the spelling"),
        ("policy: {rules: [{tool: , effect: allow}]}", "empty tool"),
        ("policy: {rules: [{server: [], effect: allow}]}", "empty server"),
        ("policy: {rules: [{tool: bash}]}", "allow, ask, deny"),
        ("policy: {rules: [{effect: allow, approvals: 1}]}", "only with effect: ask"),
        ("policy: {rules: [{effect: deny, role: boss}]}", "viewer, member"),
        ("policy: {rules: [{effect: deny, room: -100}]}", "platform:chat-id"),
        ("policy: {rules: [{approvals: 11}]}", "10 at most"),
        ("rooms: {'telegram:-1': {ceiling: nobody}}", "viewer, member"),
        ("rooms: {'telegram:-1': {cieling: viewer}}", "Check the spelling"),
    ],
)
def test_a_slip_is_an_error_and_not_a_wider_rule(load, text, words):
    with pytest.raises(SettingsError, match=words):
        load(text)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text('`\\"\n\r\x1b\u202e\u200b\u3164\xa0 *a文😀', max_size=12))
def test_an_approver_sees_exactly_the_arguments(text):
    shown = render(code_block(format_arguments({"command": text}))).text
    assert shown.isprintable() and "\u3164" not in shown
    assert json.loads(shown) == {"command": text}
