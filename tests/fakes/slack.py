"""A Slack workspace on loopback: what its users do, and the Socket Mode that tells the bot."""

import asyncio
import html
import itertools
import json
import time
from dataclasses import dataclass

from aiohttp import WSMsgType, web

from tests.fakes.slack_api import BOT, FakeSlackApi

TEAM = "T0TEAM"
ACK_SECONDS = 30  # Slack's 3, scaled for a loaded machine


@dataclass
class Envelope:
    kind: str
    payload: dict
    sent_at: float = 0.0
    attempts: int = 0


class FakeSlack(FakeSlackApi):
    """An event that finds no socket is dropped. One that is not acknowledged comes again on the next."""

    def __init__(self):
        super().__init__()
        self.sockets, self.deaf = [], set()
        self.unacknowledged = {}
        self.taken = {}  # by a message's ts: at which offer it was first acknowledged
        self._ids, self._tasks = itertools.count(1), set()
        self.app.router.add_get("/link", self._serve_socket)

    # What users do

    def say(self, chat, user, text, *, thread="", **fields):
        """`text` is in Slack's wire form."""
        message = {"user": user, "text": text, **fields}
        if message.get("files"):
            message.setdefault("subtype", "file_share")
        message = self.store(chat, thread, message)
        self.announce(chat, message)
        return message

    def announce(self, chat, message):
        event = {**message, "channel": chat, "event_ts": message["ts"]}
        if f"<@{BOT}>" in (message.get("text") or "") and not chat.startswith("D"):
            self.event({**event, "type": "app_mention"})
        self.event({**event, "channel_type": "im" if chat.startswith("D") else "channel"})

    def preview(self, chat, message):
        unfurled = {**message, "attachments": [{"from_url": "https://example.com", "title": "Example"}]}
        change = {"subtype": "message_changed", "hidden": True, "message": unfurled}
        self.event({"type": "message", "channel": chat, "ts": self.next_ts(), **change})

    def event(self, event):
        event_id = f"Ev{next(self._ids)}"
        self.emit(
            "events_api", {"type": "event_callback", "team_id": TEAM, "event_id": event_id, "event": event}
        )

    def slash(self, chat, user, line):
        """Returns the list to which the answers that only this user sees are added."""
        (command, _, text), trigger = line.partition(" "), f"trigger{next(self._ids)}"
        self.responses[trigger] = []
        payload = {"command": command, "text": html.escape(text, quote=False), "trigger_id": trigger}
        where = {"team_id": TEAM, "channel_id": chat, "user_id": user}
        self.emit("slash_commands", {**payload, **where, "response_url": f"{self.url}/commands/{trigger}"})
        return self.responses[trigger]

    def press(self, chat, user, message, action_id):
        action = {"type": "button", "action_id": action_id, "block_id": "b", "action_ts": self.next_ts()}
        for block in message.get("blocks", ()):
            for button in block["elements"] if block["type"] == "actions" else ():
                action |= button if button["action_id"] == action_id else {}
        where = {"team": {"id": TEAM}, "channel": {"id": chat}, "container": {"message_ts": message["ts"]}}
        click = {"type": "block_actions", "user": {"id": user}, "message": message, "actions": [action]}
        self.emit("interactive", click | where)

    # The socket

    def emit(self, kind, payload):
        if self.sockets:
            self._offer(Envelope(kind, payload))

    def send_frame(self, frame):
        task = asyncio.create_task(self.sockets[-1].send_str(frame))
        self._tasks.add(task)
        task.add_done_callback(lambda done: (self._tasks.discard(done), done.cancelled() or done.exception()))

    async def drop_sockets(self):
        for socket in list(self.sockets):
            self.sockets.remove(socket)
            await socket.close()

    def _offer(self, envelope):
        envelope_id, envelope.sent_at = f"envelope{next(self._ids)}", time.monotonic()
        self.unacknowledged[envelope_id] = envelope
        frame = {"type": envelope.kind, "envelope_id": envelope_id, "payload": envelope.payload}
        if self.sockets[-1] not in self.deaf:
            self.send_frame(json.dumps({**frame, "retry_attempt": envelope.attempts}))
        envelope.attempts += 1

    async def _serve_socket(self, request):
        if request.query.get("ticket") not in self.tickets:
            raise web.HTTPUnauthorized
        self.tickets.remove(request.query["ticket"])
        socket = web.WebSocketResponse(autoping=False, timeout=0.2)
        await socket.prepare(request)
        await socket.send_json({"type": "hello", "num_connections": len(self.sockets) + 1})
        self.sockets.append(socket)
        earlier, self.unacknowledged = self.unacknowledged.values(), {}
        for envelope in earlier:
            if envelope.kind == "events_api" and envelope.attempts <= 3:
                self._offer(envelope)
        try:
            async for frame in socket:
                if socket in self.deaf:
                    continue
                if frame.type is WSMsgType.PING:
                    await socket.pong(frame.data)
                elif frame.type is WSMsgType.TEXT:
                    self._acknowledged(frame.json()["envelope_id"])
        finally:
            if socket in self.sockets:
                self.sockets.remove(socket)
        return socket

    def _acknowledged(self, envelope_id):
        envelope = self.unacknowledged.pop(envelope_id, None)
        if envelope and (ts := (envelope.payload or {}).get("event", {}).get("ts")):
            self.taken.setdefault(ts, envelope.attempts)
        if envelope and time.monotonic() - envelope.sent_at > ACK_SECONDS:
            self.refusals.append("an acknowledgement came too late")
