from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bot.delivery import rate_limits
from bot.delivery.rate_limits import STRICT_LIMIT_SECONDS, WINDOW_MARGIN_FACTOR, SendRateLimiter
from channels.base import Capabilities, Rate
from channels.messages import Place

ANA, BEN, GROUP = Place("ana", "", True), Place("ben", "", True), Place("group", "", False)
TOPIC = replace(GROUP, thread="7")
UNLIMITED = Capabilities(100, len, 1, 1, 1, 1, 1)
STRICT = replace(
    UNLIMITED, private_rates=(Rate(2, 1), Rate(5, 3600)), group_rates=(Rate(1, 10),), app_rates=(Rate(4, 2),)
)


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = SimpleNamespace(now=5.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(rate_limits, "time", clock)
    return clock


def after(abilities, *places):
    kept = SendRateLimiter(abilities)
    for place in places:
        kept.count(place)
    return kept


def test_a_full_chat_waits_for_its_oldest_message_to_age_and_others_do_not(clock):
    kept = after(STRICT, ANA)
    assert kept.wait(ANA) <= 0
    clock.now += 0.4
    kept.count(ANA)

    assert kept.wait(ANA) == pytest.approx(WINDOW_MARGIN_FACTOR - 0.4)
    assert kept.wait(BEN) <= 0


def test_the_threads_of_a_group_share_its_rate():
    assert after(STRICT, GROUP).wait(TOPIC) == pytest.approx(10 * WINDOW_MARGIN_FACTOR)


def test_all_chats_share_the_rate_of_the_app():
    assert after(STRICT, ANA, ANA, BEN, BEN).wait(GROUP) == pytest.approx(2 * WINDOW_MARGIN_FACTOR)


def test_a_wait_that_was_asked_for_holds_one_chat_or_all_and_is_never_shortened():
    kept = SendRateLimiter(UNLIMITED)
    kept.hold(ANA.chat, 30)
    kept.hold(ANA.chat, 1)
    assert (kept.wait(ANA), kept.wait(BEN) <= 0) == (30, True)

    kept.hold(None, 5)
    assert (kept.wait(ANA), kept.wait(BEN)) == (30, 5)


def test_where_bursts_are_forgiven_rates_hold_only_for_a_while_after_a_refusal(clock):
    kept = after(replace(STRICT, allows_bursts=True), *[ANA] * 5)
    assert kept.wait(ANA) <= 0

    kept.hold(BEN.chat, 1)
    assert kept.wait(ANA) == pytest.approx(3600 * WINDOW_MARGIN_FACTOR)

    clock.now += STRICT_LIMIT_SECONDS
    assert kept.wait(ANA) <= 0


def test_a_chat_is_forgotten_only_when_nothing_binds_it(clock):
    kept = after(STRICT, *[ANA] * 5)
    kept.hold(GROUP.chat, 2 * STRICT_LIMIT_SECONDS)
    clock.now += STRICT_LIMIT_SECONDS + 1
    kept.count(BEN)
    assert min(kept.wait(ANA), kept.wait(GROUP)) > 500

    clock.now += 3600
    kept.count(BEN)
    assert not {ANA.chat, GROUP.chat} & {*kept._sent, *kept._held_until}


@settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(st.sampled_from([ANA, BEN, GROUP]), st.sampled_from([0, 0.3, 700])), min_size=15))
def test_whoever_waits_as_told_breaks_no_rate(clock, steps):
    kept, sent = SendRateLimiter(STRICT), []
    for place, pause in steps:
        clock.now += pause
        clock.now += max(kept.wait(place), 0)
        kept.count(place)
        sent.append((place, clock.now))

    limits = {(ANA,): STRICT.private_rates, (GROUP,): STRICT.group_rates, (ANA, BEN, GROUP): STRICT.app_rates}
    for places, limit in limits.items():
        times = [at for place, at in sent if place in places]
        for rate in limit:
            assert all(b - a >= rate.seconds for a, b in zip(times, times[rate.count :], strict=False))
