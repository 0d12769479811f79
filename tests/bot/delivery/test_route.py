from bot.delivery.route import Route
from channels.telegram.channel import TelegramChannel


def route():
    return Route(TelegramChannel("1:token", "http://127.0.0.1:1"))


def test_a_shorter_wait_does_not_cut_a_longer_one():
    held = route()
    held.hold("chat", 600)
    held.hold("chat", 1)
    assert held.held_for("chat") > 300


def test_waits_that_are_over_are_forgotten():
    held = route()
    for chat in range(1000):
        held.hold(str(chat), 0)
    assert len(held._held_until) == 1
