"""Secrets that the bot was never given, in what an MCP server sends. The values are made up."""

import base64

from tests.agent_core.common.test_secret_shapes import IDS, TOKENS, WORD
from tests.fakes.mcp_server import tool


async def test_results_errors_and_saved_files_are_masked_and_own_files_are_not(scene, stage):
    remote, log = await scene.remote(tools=[tool("answer")]), f"{IDS[0]} password={WORD} {TOKENS[3]}"
    blob = {"uri": "file:///a", "mimeType": "text/plain", "blob": base64.b64encode(log.encode()).decode()}
    content = [{"type": "text", "text": log}, {"type": "resource", "resource": blob}]
    await scene.start({"ops": {"type": "http", "url": remote.url}})
    name = next(name for name in (await scene.opening())[1] if name.endswith("answer"))
    own = "/mnt/user-data/workspace/own.env"

    result, error, _, read = await scene.calls(
        (name, {"content": content, "structuredContent": {"db": {"password": WORD}}}),
        (name, {"content": content[:1], "isError": True}),
        ("write_file", {"path": own, "content": log}),
        ("read_file", {"path": own}),
    )

    masked = f"{IDS[0]} password=[redacted] [redacted]"
    assert masked in result and masked in error and WORD not in result + error
    assert [file.read_text() for file in stage.home.glob("conversations/*/workspace/mcp/*")] == [masked]
    assert log in read
