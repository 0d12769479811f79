"""A small client of the gateway. With an in-process stage: `async with Api.of(stage) as api`."""

import json
import re
from dataclasses import dataclass

import aiohttp

from tests.stage import PATIENCE


@dataclass(frozen=True)
class Event:
    id: str
    event: str
    data: object


class Api:
    def __init__(self, url, token):
        self.url, self.token = url, token

    @classmethod
    def of(cls, stage):
        """As the local owner."""
        return cls(stage.app.gateway.url, stage.app.service.settings.gateway.token)

    @classmethod
    async def of_process(cls, stage):
        """For `stage.spawn()`, once it listens. Before a second spawn, delete the log."""
        await stage.until(lambda: "Its token is" in stage.log.rpartition("The gateway is at")[2])
        url = re.findall(r"The gateway is at (\S+)", stage.log)[-1]
        return cls(url, stage.env.get("CHITAL_API_TOKEN") or (stage.home / "api-token").read_text().strip())

    async def __aenter__(self):
        self.session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=PATIENCE))
        return self

    async def __aexit__(self, *_):
        await self.session.close()

    def using(self, token):
        """The same session, with another token or with none."""
        other = Api(self.url, token)
        other.session = self.session
        return other

    def request(self, method, path, headers=None, **how):
        bearer = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        return self.session.request(method, self.url + path, headers=bearer | (headers or {}), **how)

    async def call(self, method, path, body=None, *, status=200, **how):
        """Returns its JSON, or its bytes if it is something else."""
        async with self.request(method, path, json=body, **how) as response:
            raw = await response.read()
        assert response.status == status, (method, path, response.status, raw[:500])
        is_ours = response.content_type == "application/json" and not response.content_disposition
        return json.loads(raw) if is_ours else raw

    async def get(self, path, **how):
        return await self.call("GET", path, **how)

    async def post(self, path, body=None, **how):
        return await self.call("POST", path, body, **how)

    async def issue(self, role):
        return self.using((await self.post("/api/tokens", {"role": role}))["token"])

    async def thread(self):
        """The path of a new one."""
        return f"/api/threads/{(await self.post('/api/threads'))['thread_id']}"

    async def upload(self, path, files, **how):
        form = aiohttp.FormData(quote_fields=False)
        for name, content in files.items():
            form.add_field("files", content, filename=name)
        return await self.post(path, data=form, **how)

    async def events(self, path, method="GET", **how):
        async with self.request(method, path, read_bufsize=2**22, **how) as response:
            assert response.status == 200, await response.text()
            while block := await response.content.readuntil(b"\n\n"):
                fields = dict(line.split(": ", 1) for line in block.decode().strip("\n").split("\n"))
                if "event" in fields:
                    yield Event(fields.get("id", ""), fields["event"], json.loads(fields["data"]))

    async def follow(self, thread, cursor):
        """Until it is idle, or waits for approval."""
        return [event async for event in self.events(f"{thread}/events?until=settled&after={cursor}")]

    async def ask(self, thread, text, **more):
        """Returns the messages that the bot added or changed."""
        receipt = await self.post(f"{thread}/messages", {"text": text, **more})
        return shown(await self.follow(thread, receipt["cursor"]))


def shown(events):
    latest = {event.data["id"]: event.data for event in events if event.event == "message"}
    return [message for message in latest.values() if message["author"] == "bot"]
