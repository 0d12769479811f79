"""The judge of request bodies catches what is wrong, however deep it lies."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.fakes.model import Request
from tests.vendor_types import violations

ROOT = Path(__file__).parents[2]
HI = {"role": "user", "content": "hi"}
CALL = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
GOOD = {
    "chat": {"model": "m", "stream": True, "messages": [HI]},
    "responses": {"model": "m", "stream": True, "input": [HI]},
    "anthropic": {"model": "m", "stream": True, "max_tokens": 9, "messages": [HI]},
}


def judged(api, change, headers=None, **how):
    return "\n".join(violations(Request(0, GOOD[api] | change, 0, api=api, headers=headers or {}), **how))


def said(*content, role="user"):
    return [{"role": role, "content": list(content)}]


@pytest.mark.parametrize(
    ("api", "change", "named"),
    [
        ("chat", {"temprature": 1}, "temprature"),
        ("chat", {"max_tokens": "9"}, "max_tokens"),
        ("chat", {"reasoning_content": "only a message may have it"}, "reasoning_content"),
        ("chat", {"messages": [HI, {"role": "tool", "content": "x"}]}, "tool_call_id"),
        ("chat", {"messages": said({"type": "image_url", "image_url": "data:,"})}, "image_url"),
        ("chat", {"messages": [{"role": "assistant", "tool_calls": [CALL | {"index": 0}]}]}, "index"),
        ("chat", {"tools": [{"type": "function", "name": "f"}]}, "function"),
        ("responses", {"max_tokens": 9}, "max_tokens"),
        ("responses", {"input": [{"type": "reasoning", "id": "rs_1", "summary": [{"text": 1}]}]}, "summary"),
        ("responses", {"input": [HI | {"reasoning_content": "x"}]}, "reasoning_content"),
        ("responses", {"tools": [{"type": "function", "function": {"name": "f"}}]}, "name"),
        ("anthropic", {"stream_options": {}}, "stream_options"),
        ("anthropic", {"messages": said({"type": "text", "text": "x", "index": 0})}, "index"),
        (
            "anthropic",
            {"messages": said({"type": "thinking", "thinking": ""}, role="assistant")},
            "signature",
        ),
        ("anthropic", {"tools": [{"name": "f", "parameters": {}}]}, "input_schema"),
    ],
)
def test_a_bad_body_is_caught_every_time(api, change, named):
    assert not judged(api, {})
    assert named in judged(api, change)
    assert named in judged(api, change)


def test_extensions_pass_only_where_they_are_allowed():
    turn = {"role": "assistant", "reasoning_content": "x", "tool_calls": [CALL | {"extra_content": {}}]}
    assert not judged("chat", {"messages": [turn]})
    assert not judged("chat", {"mine": 1}, extra_body=["mine"])
    beta = {"context_management": {"edits": []}}
    assert not judged("anthropic", beta, {"anthropic-beta": "context-management-2025-06-27"})
    assert "context_management" in judged("anthropic", beta)


def test_a_violation_fails_the_test_that_sent_it(tmp_path):
    (tmp_path / "test_sender.py").write_text(
        "import aiohttp\n"
        "from tests.fakes.model import FakeModel\n"
        "async def test_it():\n"
        "    async with FakeModel() as model, aiohttp.ClientSession() as http:\n"
        f"        await http.post(model.base_url + '/chat/completions', json={GOOD['chat'] | {'wrong': 1}})\n"
    )
    command = [sys.executable, "-m", "pytest", "-c", "pyproject.toml", "-p", "tests.conftest", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1
    assert "wrong: Extra inputs are not permitted" in done.stdout


def test_the_demo_and_the_benchmarks_load_no_judge():
    code = (
        "import sys, tests.demo, tests.bench.stage; print({'tests.vendor_types', 'openai'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "set()\n"
