"""Measures spending against the budgets, warns, and offers extensions. Each step is one transaction."""

import hashlib
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta, tzinfo
from functools import partial
from typing import Literal

from agent_core.common import time_zones
from agent_core.common.roles import Role
from agent_core.common.translation import Translator
from agent_core.db.database import Transaction
from agent_core.features.budgets import store
from agent_core.features.budgets.settings import Budget, Budgets
from agent_core.identity import people, rooms
from agent_core.identity.authority import Authority
from agent_core.llm.spec import Usage
from agent_core.outbox import cards, outbox
from agent_core.outbox.cards import MAX_NOTIFIED_PEOPLE
from agent_core.policy import audit
from agent_core.runs import runs, usage
from agent_core.runs.runs import Run, Speaker
from agent_core.runs.usage import TOKENS

WARN_AT_FRACTION = 0.8


class ExtensionRefusedError(Exception):
    def __init__(self, reason: Literal["unknown", "again", "over"]) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(frozen=True)
class BudgetStatus:
    budget: Budget
    subject: str  # whose it is
    used: float
    limit: float  # with any extension
    resets_at: float | None  # None for a run's

    @property
    def is_spent(self) -> bool:
        return self.used >= self.limit


@dataclass(frozen=True)
class BudgetTracker:
    tx: Transaction
    budgets: Budgets
    zone: tzinfo  # the operator's, so that /timezone cannot bring a new day
    authority: Authority
    say: Translator

    def check(self, run: Run) -> list[BudgetStatus]:
        """Comes before each model call. Returns the budgets that are spent, any of which forbids it."""
        if run.state != "ended" and any(budget.scope == "run" for budget in self.budgets.each):
            store.claim_extension(self.tx, _lineage(run), run.id)
        gauges = [self._gauge(budget, run) for budget in self.budgets.each]
        spent = [gauge for gauge in gauges if gauge.is_spent]
        if not spent and run.state != "ended":
            for gauge in gauges:
                self._warn(gauge, run)
        return spent

    def book(self, run: Run, spent: Usage) -> None:
        """A run's own warning waits for its next check, as this call may have been its last."""
        usage.record(self.tx, run, spent)
        for budget in self.budgets.each:
            if budget.scope != "run":
                self._warn(self._gauge(budget, run), run)

    def daily(self, budget: Budget, person_id: int, room_id: int) -> BudgetStatus:
        whose = {"person_id": person_id} if budget.scope == "person_per_day" else {"room_id": room_id}
        subject, today = str(*whose.values()), self._today
        used = usage.total(self.tx, since=self._start_of(today), **whose).measured_in(budget.unit)
        raised = store.extended_limit(self.tx, budget.scope, subject, budget.unit, day=str(today))
        return BudgetStatus(
            budget, subject, used, max(budget.amount, raised), self._start_of(today + timedelta(1))
        )

    def stop(self, run: Run, gauge: BudgetStatus) -> str:
        """Offer the admins an extension. Returns the reason for the chat, with no figure of spending."""
        budget, speaker = gauge.budget, run.speaker
        number = store.record_stop(
            self.tx, budget.scope, gauge.subject, str(self._today), budget.unit, run.id
        )
        audit.record(self.tx, speaker.id, _room(run), "budget", budget.scope, "refused", run_id=run.id)
        self._offer(number, run, budget)
        values = {"name": speaker.name, "id": number, "resets": self.resets(gauge, speaker)}
        limit = format_amount(gauge.limit, budget)
        return self.say(speaker.language, f"spent.{budget.scope}", limit=limit, **values)

    def extend(self, number: int, admin: Speaker) -> tuple[Run, Budget, set[int]]:
        """Once more the budget, beyond any overshoot. Returns the rooms told, too. Raises NotExtended."""
        if (stop := store.find_stop(self.tx, number)) is None:
            raise ExtensionRefusedError("unknown")
        if stop.raised_to is not None:
            raise ExtensionRefusedError("again")
        budget = next((b for b in self.budgets.each if (b.scope, b.unit) == (stop.scope, stop.unit)), None)
        if budget is None or (budget.scope != "run" and stop.day != str(self._today)):
            raise ExtensionRefusedError("over")
        run = runs.get(self.tx, stop.run_id)
        gauge, language = self._gauge(budget, run), run.speaker.language
        store.extend(self.tx, number, max(gauge.limit, gauge.used) + budget.amount)
        more = format_amount(budget.amount, budget)
        text = self.say(language, "extension.granted", admin=admin.name, id=number, more=more)
        return run, budget, cards.close(self.tx, _matter(number), text)

    def resets(self, gauge: BudgetStatus, reader: Speaker) -> str:
        zone = time_zones.get_or_default(reader.timezone, self.zone)
        return f"{datetime.fromtimestamp(gauge.resets_at, zone):%Y-%m-%d %H:%M %Z}" if gauge.resets_at else ""

    @property
    def _today(self) -> date:
        return datetime.fromtimestamp(self.tx.now, self.zone).date()

    def _start_of(self, day: date) -> float:
        return datetime.combine(day, time(), self.zone).timestamp()

    def _gauge(self, budget: Budget, run: Run) -> BudgetStatus:
        if budget.scope != "run":
            return self.daily(budget, run.speaker.id, _room(run))
        used = usage.total(self.tx, run_id=run.id).measured_in(budget.unit)
        raised = store.extended_limit(self.tx, "run", _lineage(run), budget.unit, heir_id=run.id)
        return BudgetStatus(budget, _lineage(run), used, max(budget.amount, raised), None)

    def _warn(self, gauge: BudgetStatus, run: Run) -> None:
        tx, budget, speaker = self.tx, gauge.budget, run.speaker
        period = str(run.id if budget.scope == "run" else self._today)
        if gauge.used < gauge.limit * WARN_AT_FRACTION or not store.record_warning(
            tx, budget.scope, gauge.subject, period
        ):
            return
        discreet = budget.scope == "person_per_day" and self._would_reveal(run)
        text = self.say(
            speaker.language,
            "nearly.discreetly" if discreet else f"nearly.{budget.scope}",
            name=speaker.name,
            percent=int(100 * gauge.used / gauge.limit),
            limit=format_amount(gauge.limit, budget),
            resets=self.resets(gauge, speaker),
        )
        outbox.post(tx, _chat(run), text)  # not privately: a platform may refuse that, and it comes only once

    def _would_reveal(self, run: Run) -> bool:
        """Whether a figure for the speaker's day would show a group what they have spent elsewhere."""
        today = partial(usage.total, self.tx, since=self._start_of(self._today), person_id=run.speaker.id)
        return not run.conversation.address.private and today(room_id=_room(run)).calls < today().calls

    def _offer(self, number: int, run: Run, budget: Budget) -> None:
        tx, address, mentions = self.tx, run.conversation.address, []
        room = rooms.get(tx, address.room_id)
        admins = self.authority.reachable(self.authority.people_with_role(tx, Role.admin), address.platform)
        for admin, (platform, user_id) in admins[:MAX_NOTIFIED_PEOPLE]:
            is_here = admin.id == run.speaker.id if address.private else platform == address.platform
            if not is_here or self.authority.role(admin, room) != Role.admin:  # a ceiling binds them too
                to = outbox.Destination(rooms.private_address(tx, platform, user_id), "", admin.language)
                self._show(to, number, run, budget, kind="notice")
            elif not address.private:
                mentions.append((user_id, admin.name))
        self._show(_chat(run), number, run, budget, mentions=mentions)

    def _show(
        self,
        to: outbox.Destination,
        number: int,
        run: Run,
        budget: Budget,
        *,
        kind: outbox.OutboxKind = "text",
        mentions: list[tuple[str, str]] | None = None,
    ) -> None:
        """Once in a place, however many runs the budget stops."""
        place = hashlib.sha256(f"{to.address.room_id}:{to.address.thread}".encode()).hexdigest()[:12]
        if outbox.find(self.tx, key := f"{_matter(number)}-{place}"):
            return
        text = self.say(
            to.language,
            f"extension.{budget.scope}",
            id=number,
            name=run.speaker.name,
            account=":".join(people.get(self.tx, run.speaker.id).account),
            room=rooms.get(self.tx, _room(run)).names[0],
            more=format_amount(budget.amount, budget),
        )
        button = {self.say(to.language, "extension.button"): f"/extend {number}"}
        cards.show(self.tx, to, _matter(number), text, button, mentions=mentions or (), kind=kind, key=key)


def format_amount(amount: float, budget: Budget) -> str:
    decimals = 0 if budget.unit == TOKENS else 2 if budget.amount >= 1 else 4
    return f"{amount:,.{decimals}f} {budget.unit}"


def _lineage(run: Run) -> str:
    """The runs that may carry on this one's work."""
    return f"{run.conversation.id}:{run.speaker.id}:{run.kind}:{run.schedule_id or ''}"


def _room(run: Run) -> int:
    return run.conversation.address.room_id


def _chat(run: Run) -> outbox.Destination:
    """Not as a reply, which on some platforms only the speaker would see."""
    return replace(run.destination, reply_to="", run_id=None if run.state == "ended" else run.id)


def _matter(number: int) -> str:
    return f"budget-{number}"
