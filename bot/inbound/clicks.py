"""A click is judged by the clicker's rights, and uses up its choice."""

from dataclasses import replace

from agent_core.identity import rooms
from agent_core.outbox import button_actions, outbox
from agent_core.runs import runs
from agent_core.runs.runs import Speaker
from bot.common.services import AppServices
from bot.inbound import messages
from bot.inbound.arrival import InboundContext
from channels.messages import Click, InboundMessage, Quote


def handle(arrival: InboundContext, speaker: Speaker, click: Click, services: AppServices) -> None:
    action = button_actions.find(arrival.tx, click.action, arrival.to.address.room_id)
    if action is None:
        arrival.decline("button.stale")
    elif action.person_id not in (None, speaker.id):
        arrival.decline("button.not_yours", name=speaker.name)
    elif action.kind == "shared":
        _obey(arrival, speaker, click, action, services)
    else:
        button_actions.consume(arrival.tx, action.choice_id)
        if action.kind == "answer":
            _answer(arrival, speaker, click, action)
        elif action.kind == "command":
            arrival.reply("", "chosen")
            _obey(arrival, speaker, click, action, services)
        elif outbox.retry_failed(arrival.tx, action.value):
            arrival.mark_seen()
            arrival.reply("", "chosen")
        else:
            _expire(arrival)


def _obey(
    arrival: InboundContext,
    speaker: Speaker,
    click: Click,
    action: button_actions.ButtonAction,
    services: AppServices,
) -> None:
    """As if they had typed it."""
    typed = InboundMessage(click.key, click.id, click.place, click.author, action.value)
    messages.handle(arrival, speaker, typed, services)


def _answer(
    arrival: InboundContext, speaker: Speaker, click: Click, action: button_actions.ButtonAction
) -> None:
    question = outbox.find(arrival.tx, action.choice_id)
    if question is None or question.destination.run_id is None:
        _expire(arrival)
        return
    # The question knows its thread. A click on an old message may not.
    asked_in = runs.get(arrival.tx, question.destination.run_id).conversation
    arrival = replace(arrival, to=replace(arrival.to, address=asked_in.address))
    if rooms.current_conversation(arrival.tx, asked_in.address).id != asked_in.id:  # /new came between
        _expire(arrival)
        return
    arrival.reply(arrival.say("button.chosen", choice=action.value), "chosen")
    # Quoted, since other questions may have followed. Never read as a command: the model wrote the option.
    quotes = (Quote("Chital", question.text),)
    answer = InboundMessage(click.key, click.id, click.place, click.author, action.value, quotes=quotes)
    messages.submit_request(arrival, asked_in, speaker, answer)


def _expire(arrival: InboundContext) -> None:
    arrival.mark_seen()
    arrival.reply(arrival.say("button.stale"), "chosen")
