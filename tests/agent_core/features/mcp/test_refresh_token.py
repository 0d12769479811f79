"""The refresh token grant, against a provider that takes each token once."""

import httpx2
from aiohttp import web
from aiohttp.test_utils import TestServer

from agent_core.features.mcp.oauth import ClientCredentials
from agent_core.features.mcp.server_spec import OAuth


async def test_each_renewal_uses_the_newest_refresh_token_and_hides_it(tmp_path):
    forms, hidden = [], []

    async def grant(request):
        forms.append(dict(await request.post()))
        number = len(forms)
        return web.json_response(
            {"access_token": f"a{number}", "refresh_token": f"r{number}", "expires_in": 1e-9}
        )

    async def echo(request):
        return web.Response(text=request.headers["Authorization"])

    app = web.Application()
    app.add_routes([web.post("/token", grant), web.get("/", echo)])
    async with TestServer(app) as server:
        settings, seen = OAuth(str(server.make_url("/token")), "", "", {}, "r0", folder=tmp_path / "kept"), []
        for _ in ("a start", "a restart"):
            async with httpx2.AsyncClient(auth=ClientCredentials(settings, hidden.append)) as client:
                seen += [(await client.get(str(server.make_url("/")))).text for _ in range(2)]

    assert seen == [f"Bearer a{number}" for number in range(1, 5)]
    assert forms == [{"grant_type": "refresh_token", "refresh_token": f"r{number}"} for number in range(4)]
    assert set(hidden) == {f"{kind}{number}" for kind in "ar" for number in range(1, 5)}
    [file] = [file for file in settings.folder.iterdir() if not file.suffix]
    assert file.stat().st_mode & 0o777 == 0o600
