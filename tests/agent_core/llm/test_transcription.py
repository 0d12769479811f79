from aiohttp import web

from agent_core.llm.spec import ModelSpec
from agent_core.llm.transcription import transcribe
from tests.fakes.server import LoopbackServer


async def test_azure_gets_its_version_and_its_own_header(tmp_path):
    async def hear(request):
        await request.read()
        return web.json_response({"text": f"{request.query['api-version']} {request.headers['api-key']}"})

    (audio := tmp_path / "note").write_bytes(b"sound")
    server = LoopbackServer()
    server.app.router.add_post("/openai/deployments/ears/audio/transcriptions", hear)
    async with server:
        spec = ModelSpec(
            "ears", "ears", f"{server.url}/openai/deployments/ears?api-version=2024-06-01", "key"
        )
        assert await transcribe(spec, audio, "note.ogg") == "2024-06-01 key"
