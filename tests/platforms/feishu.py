from channels.feishu import connection
from tests.fakes.feishu import FakeFeishu
from tests.fakes.feishu_api import APP_ID, BOT, SECRET
from tests.platforms import Said, Shown, Spot, World

GROUP = "oc_group"


class Fake(World):
    name, keeps_backlog, repeats_uncertain_send = "feishu", True, False
    group = GROUP

    def __init__(self):
        self.ids = {}
        self.server = FakeFeishu()
        self.api, self.refusals = self.server.api, self.server.api.refusals
        for user in ("admin", "ana", "ben", "stranger"):
            self.enrol(user)

    @property
    def credentials(self):
        return {"FEISHU_APP_SECRET": SECRET, "FEISHU_APP_ID": APP_ID, "FEISHU_DOMAIN": self.server.url}

    def catch_up_first(self, monkeypatch):
        monkeypatch.setattr(connection, "PONG_TIMEOUT_SECONDS", 2)
        self.server.ping_interval = 1

    def enrol(self, user):
        self.ids[user] = open_id = f"ou_{user}7f3"
        self.api.names[open_id], self.api.private_chats[open_id] = user.capitalize(), f"oc_{user}"

    def say(self, user, text, *, group=False, mention=True, file=None, quoting=None, topic=None):
        if file:
            content = {"file_key": self.api.keep(*file), "file_name": file[0]}
            said = self.post(user, content, "file", group=group, topic=topic)
            if not text:
                return said
        mentions = [BOT] if group and mention else []
        content, parent = {"text": "@_user_1 " * len(mentions) + text}, quoting and quoting.native
        return self.post(user, content, group=group, mentions=mentions, parent=parent, topic=topic)

    def post(self, user, content, kind="text", *, group=False, **how):
        record = self.server.say(self.ids[user], GROUP if group else f"oc_{user}", content, kind, **how)
        return Said(Spot(record.chat, record.topic), record)

    def speak(self, user, audio, transcript):
        return self.post(user, {"file_key": self.api.keep("", audio), "duration": 2000}, "audio")

    def send_oddity(self, user):
        return self.post(user, {"file_key": "file_sticker"}, "sticker")

    def press(self, user, shown, label):
        self.server.press(self.ids[user], shown.native, label)

    def answer(self, user, text, shown):
        record = shown.native
        if record.topic:
            return self.say(user, text, group=True, topic=self.api.records[record.root or record.id])
        return self.say(user, text, group=True, quoting=Said(None, record))

    def private(self, user):
        return Spot(f"oc_{user}")

    def under(self, shown):
        return Spot(GROUP, f"omt_{shown.native.id}")

    def repeat(self, said):
        self.server.deliver(said.native)
        self.server.deliver(said.native, message_id=f"{said.native.id}_again")

    def shown(self, spot):
        return [
            Shown(
                record.reading.text,
                "".join(record.reading.code),
                record.file,
                list(record.reading.buttons),
                record.reading.pings,
                record.streaming,
                record.history,
                record,
                record.reading.mentions,
                record.created / 1000,
            )
            for record in self.api.records.values()
            if record.chat == spot.chat and record.topic == spot.thread and record.sender == APP_ID
        ]

    @property
    def links(self):
        return len(self.server.links)

    @property
    def undelivered(self):
        return len(self.server.pending)

    @property
    def traffic(self):
        return len(self.api.records)

    @property
    def downloads(self):
        return self.api.downloads

    def throttle(self, seconds):
        self.api.throttle(seconds)

    def fail_sends(self, times):
        self.api.failures = times

    def lose_response(self, *, after):
        self.api.lose_after = after

    @property
    def losing(self):
        return self.api.lose_after is not None

    def spoil_downloads(self):
        self.api.spoilt = True

    def deafen(self, how="wholly"):
        for link in self.server.links:
            link.deaf = how

    async def drop_links(self):
        for link in list(self.server.links):
            await link.socket.close()
