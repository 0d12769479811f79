import asyncio
import contextlib

from hypothesis import given, settings
from hypothesis import strategies as st

from agent_core.common.events import Ended, Plan, Step, Text
from agent_core.common.signals import Missed, Posted, RunEvent, SignalBus, StopAsked
from agent_core.db import pubsub
from tests import postgres
from tests.fakes.server import until
from tests.stage import PATIENCE


async def test_signals_of_any_size_cross_in_order_and_a_lost_connection_is_told(postgresql_url, monkeypatch):
    monkeypatch.setattr(pubsub, "POLL_SECONDS", 3600)
    sides = {part: SignalBus() for part in ("worker", "leader", "local")}
    heard = {part: [] for part in sides}
    plan = Plan([{"content": "数\0\ud800" * 5_000 + "a" * 30_000, "status": "pending"}])
    sent = [RunEvent(1, plan), RunEvent(1, Text("ab", True)), RunEvent(1, Ended("answered")), Posted("x", 1)]
    with contextlib.ExitStack() as stack:
        for part, signals in sides.items():
            for kind in (RunEvent, Posted, StopAsked, Missed):
                stack.enter_context(signals.listening(kind, heard[part].append))
        tasks = [asyncio.create_task(pubsub.PubSub(postgresql_url, sides[it], it).serve()) for it in sides]
        for _ in range(2):
            assert await until(lambda: all(Missed() in got for got in heard.values()), PATIENCE)
            for got in heard.values():
                got.clear()
            for signal in sent:
                sides["worker"].send(signal)
            assert await until(lambda: heard["leader"] == sent and heard["local"] == sent[-1:], PATIENCE)
            sides["leader"].send(StopAsked(1))
            assert await until(lambda: heard["worker"] == [*sent, StopAsked(1)], PATIENCE)
            others = "pg_stat_activity WHERE application_name = 'chital' AND datname = current_database()"
            postgres.sql(postgresql_url, f"SELECT pg_terminate_backend(pid) FROM {others}")
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


def shown(signals):
    """Each run's draft at each of its other events, and at the end."""
    drafts, story = {1: "", 2: ""}, []
    for signal in signals:
        if isinstance(event := signal.event, Text):
            drafts[signal.run_id] = ("" if event.first else drafts[signal.run_id]) + event.delta
        else:
            story.append((signal, drafts[signal.run_id]))
    return story, drafts


EVENTS = st.builds(Text, st.text("ab", max_size=2), st.booleans()) | st.just(Step("bash"))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.builds(RunEvent, st.sampled_from([1, 2]), EVENTS)))
def test_joining_deltas_changes_nothing_that_is_shown(signals):
    assert shown(pubsub.merge_text_deltas(signals)) == shown(signals)


def test_deltas_of_runs_that_write_side_by_side_are_joined():
    deltas = [RunEvent(run, Text(letter, letter == "a")) for letter in "abc" for run in (1, 2)]
    assert pubsub.merge_text_deltas(deltas) == [RunEvent(run, Text("abc", True)) for run in (1, 2)]
