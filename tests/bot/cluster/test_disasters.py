"""Everything goes wrong at once. It is judged by what the chats show and by what the commands did."""

import asyncio
import time

import pytest

from agent_core.tools.executor import UNKNOWN_OUTCOME_TEXT
from tests import stage as staging
from tests.fakes.model import Reply, ToolCall
from tests.fleet import LEADING, STANDING_BY, WORKING
from tests.stage import ANA, BEN, last_said, results

CHATS = range(-1200, -1000)
EACH = 67  # runs in a worker, so that all three are needed


class Crowd:
    """In each group Ana asks for a command with a side effect, and then Ben for a word."""

    def __init__(self, stage):
        self._stage, self._turns = stage, asyncio.Semaphore(0)
        stage.model.respond = self._respond

    def let_through(self, count):
        for _ in range(count):
            self._turns.release()

    async def _respond(self, request):
        if not request.tools:  # it learns from a chat that has gone quiet
            return '{"facts": []}'
        verb, chat = last_said(request).split()[-2:]
        if verb == "say":
            return f"Said {chat}"
        if request.messages[-1]["role"] == "tool":
            return Reply(
                f"{'Unsure' if results(request)[-1] == UNKNOWN_OUTCOME_TEXT else 'Did'} {chat}", delay=1
            )
        await self._turns.acquire()
        return ToolCall("bash", {"command": f"echo {chat} >> effects; sleep 1"})

    def effects(self):
        files = self._stage.home.glob("conversations/*/workspace/effects")
        return [int(line) for file in files for line in file.read_text().split()]

    def answers(self, chat):
        return [it for it in self._stage.telegram.visible(chat) if it.text.endswith(str(chat))]

    def answered(self):
        return sum(any(it.text.startswith("Said") for it in self.answers(chat)) for chat in CHATS)


@pytest.mark.heavy
@pytest.mark.timeout(600)
@pytest.mark.usefixtures("needs_sandbox")
async def test_200_conversations_outlive_a_dead_and_a_paused_worker_a_restart_and_a_dead_leader(
    stage, fleet, cluster, monkeypatch
):
    monkeypatch.setattr(staging, "PATIENCE", 180)
    crowd, telegram = Crowd(stage), stage.telegram
    stage.env |= {"CHITAL_MAX_RUNS": str(EACH), "CHITAL_SANDBOX": "bubblewrap"}
    heads = [fleet.start("run", "--no-worker") for _ in range(2)]
    doomed, paused, _ = workers = [fleet.start("worker") for _ in range(3)]
    await fleet.until_logged(WORKING, *workers)
    await stage.until(lambda: all(any(words in it.log for it in heads) for words in (LEADING, STANDING_BY)))
    leader, standby = sorted(heads, key=lambda head: STANDING_BY in head.log)
    fleet.scatter()
    for chat in CHATS:
        telegram.say(chat, f"@chital_bot do {chat}", user=ANA)
        telegram.say(chat, f"@chital_bot say {chat}", user=BEN)
    await stage.until(lambda: stage.model.in_flight == len(CHATS))

    crowd.let_through(90)
    await stage.until(lambda: len(crowd.effects()) >= 45)
    doomed.kill()
    paused.pause()
    crowd.let_through(50)
    await asyncio.to_thread(cluster.restart)
    before = crowd.answered()
    crowd.let_through(10 * len(CHATS))
    await stage.until(lambda: crowd.answered() >= before + 15)
    leader.kill()
    killed_at = time.monotonic()
    telegram.say(ANA, "/whoami")

    assert (await stage.sees(ANA, "telegram:11")).sent_at - killed_at < 30
    await stage.until(lambda: crowd.answered() == len(CHATS))
    paused.resume()
    await fleet.until_logged("Another process has taken over", paused)
    for chat in CHATS[:20]:
        telegram.say(chat, f"@chital_bot say again{chat}", user=ANA)
    await stage.settled()

    effects = crowd.effects()
    assert len(effects) == len(set(effects))
    for chat in CHATS:
        shown = telegram.visible(chat)
        # Only what the dead leader had sent and not yet recorded may show twice, or be left behind.
        told = [it.text for it in shown if not killed_at - 5 < it.sent_at < killed_at + 1]
        assert len(told) == len(set(told)) and all(text.endswith(str(chat)) for text in told), told
        first, *rest = dict.fromkeys(it.text for it in crowd.answers(chat))
        assert rest == [f"Said {chat}", *([f"Said again{chat}"] if chat in CHATS[:20] else [])]
        assert first == f"Unsure {chat}" or (first == f"Did {chat}" and chat in effects)
    assert any(crowd.answers(chat)[0].text.startswith("Unsure") for chat in CHATS)
    assert stage.rows("SELECT count(*) FROM runs WHERE crashes > 0")[0][0] <= 2 * EACH
    assert [member.process.poll() for member in (standby, *workers[1:])] == [None] * 3
    assert not any("Traceback" in member.log for member in fleet.members)
    await stage.until(lambda: not stage.rows("SELECT 1 FROM procrastinate_jobs"))
