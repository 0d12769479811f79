"""Asking people to agree to a call, and counting their answers. Each step is one transaction."""

from dataclasses import dataclass, replace
from typing import Literal

from agent_core.common.roles import Role
from agent_core.common.translation import Translator, code_block
from agent_core.db.database import Transaction
from agent_core.identity import people, rooms
from agent_core.identity.authority import Authority
from agent_core.outbox import cards, outbox
from agent_core.outbox.cards import MAX_NOTIFIED_PEOPLE
from agent_core.policy import audit
from agent_core.policy.rules import CallDeniedError, ToolAction
from agent_core.runs import approvals, runs
from agent_core.runs.approvals import Approval, Verdict
from agent_core.runs.runs import Run, Speaker

MAX_SHOWN_CHARS = 12_000  # characters. Nobody can check more
MAX_PENDING_APPROVALS = 20  # of one run

_REFUSALS = {
    "denied": "an approver denied it. Do not ask again, or try to get around that.",
    "expired": "nobody approved it in time, which counts as a denial.",
}


class VoteRefusedError(Exception):
    def __init__(self, reason: Literal["unknown", "closed", "no_right", "own", "askers", "again"]) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(frozen=True)
class ApprovalService:
    tx: Transaction
    authority: Authority
    say: Translator
    minutes: float  # for which a request, and then a grant, stays good

    def check_or_request(
        self, job: Run, caller: Run, position: int, act: ToolAction, needed: int | None
    ) -> list[int] | None:
        """Those who approved this call, using their grant up; or None while it must wait. Raises Denied."""
        tx, earlier = self.tx, approvals.of_run(self.tx, job.id)
        alike = [a for a in earlier if a.needed == needed and a.server == act.server]
        same = [a for a in alike if (a.tool, a.shown) == (act.tool, act.shown)]
        own = next(
            (a for a in same if (a.caller_id, a.position, a.heeded) == (caller.id, position, False)), None
        )
        if refused := next((a for a in same if a.state in _REFUSALS), None):
            raise CallDeniedError(_REFUSALS[refused.state])
        if own and own.state == "granted" and own.expires_at <= tx.now:
            raise CallDeniedError("it was approved, but too long ago, as the bot was down or busy. Say so.")
        for approval in alike:
            if approval.state == "granted" and not self.missing_votes(approval):
                verdicts = approvals.verdicts(tx, approval.id)
                if approval is own or set(verdicts.values()) == {"server"}:
                    approvals.withdraw_call(tx, job.id, caller.id, position)
                    return list(verdicts)
        if own is None or own.state != "pending":
            if len(act.shown) > MAX_SHOWN_CHARS:
                raise CallDeniedError(
                    f"it needs approval, and nobody can check over {MAX_SHOWN_CHARS:,} characters."
                )
            if sum(approval.state == "pending" for approval in earlier) >= MAX_PENDING_APPROVALS:
                raise CallDeniedError(
                    f"{MAX_PENDING_APPROVALS} calls are waiting for approval already. Ask again after them."
                )
            approvals.withdraw_call(tx, job.id, caller.id, position)  # the rule or the approvers have changed
            self._ask(job, caller, position, act, needed)
        return None

    def pending_for(self, speaker: Speaker) -> list[tuple[Approval, Run]]:
        """The pending ones that somebody has asked for, or may decide."""
        found = ((approval, runs.get(self.tx, approval.run_id)) for approval in approvals.pending(self.tx))
        return [(approval, run) for approval, run in found if self._may_see(approval, run, speaker)]

    def vote(self, approval_id: int, speaker: Speaker, verdict: Verdict) -> tuple[Approval, set[int]]:
        """Returns it as it then stands, and the rooms that were told of a decision. Raises VoteRefused."""
        tx, approval = self.tx, approvals.get(self.tx, approval_id)
        if approval is None:
            raise VoteRefusedError("unknown")
        run = runs.get(tx, approval.run_id)
        verdict = "once" if verdict == "server" and not approval.server else verdict
        if reason := self.refusal_reason(approval, run, speaker, verdict):
            action, room_id = "deny" if verdict == "deny" else "approve", run.conversation.address.room_id
            audit.record(tx, speaker.id, room_id, action, f"#{approval.id}", "refused")
            raise VoteRefusedError(reason)
        approvals.vote(tx, approval.id, speaker.id, verdict)
        if verdict == "deny":
            self._audit(approval, run, speaker.id, "deny", "denied")
            text = self.say(run.speaker.language, "approval.denied", id=approval.id, name=speaker.name)
            return approval._replace(state="denied"), self._close(approval, run, "denied", text)
        self._audit(approval, run, speaker.id, "approve", "server" if verdict == "server" else "approved")
        if self.missing_votes(approval):
            return approval, set()
        verdicts = approvals.verdicts(tx, approval.id)
        names = ", ".join(people.get(tx, person_id).name for person_id in verdicts)
        text = self.say(run.speaker.language, "approval.granted", id=approval.id, names=names)
        if set(verdicts.values()) == {"server"}:
            text += " " + self.say(run.speaker.language, "approval.for_run", server=approval.server)
        return approval._replace(state="granted"), self._close(approval, run, "granted", text)

    def missing_votes(self, approval: Approval) -> int:
        """How many more must agree. The vote of somebody who has lost the right since is struck out."""
        tx, room_id = self.tx, runs.get(self.tx, approval.run_id).conversation.address.room_id
        counted = 0
        for person_id in approvals.verdicts(tx, approval.id):
            if approval.needed == 0 or (self.authority.role_of(tx, person_id, room_id) or 0) >= Role.operator:
                counted += 1
            else:
                approvals.remove_vote(tx, approval.id, person_id)
        return max((approval.needed or 1) - counted, 0)

    def expire_overdue(self) -> None:
        for approval in approvals.overdue(self.tx):
            run = runs.get(self.tx, approval.run_id)
            self._close(
                approval, run, "expired", self.say(run.speaker.language, "approval.expired", id=approval.id)
            )

    def _role(self, run: Run, speaker: Speaker) -> int:
        """They may be answering from another room, or by a token with a lesser role."""
        there = self.authority.role_of(self.tx, speaker.id, run.conversation.address.room_id)
        return min(there or 0, speaker.role)

    def _may_see(self, approval: Approval, run: Run, speaker: Speaker) -> bool:
        if speaker.id == run.speaker.id:
            return True
        concerns_others = approval.needed != 0 or not run.conversation.address.private
        return concerns_others and self._role(run, speaker) >= Role.operator

    def refusal_reason(
        self, approval: Approval, run: Run, speaker: Speaker, verdict: Verdict
    ) -> Literal["closed", "no_right", "own", "askers", "again"] | None:
        is_asker, may_approve = speaker.id == run.speaker.id, self._role(run, speaker) >= Role.operator
        if not self._may_see(approval, run, speaker) or speaker.role < min(run.speaker.role, Role.member):
            return "no_right"
        if approval.state != "pending" or approval.expires_at <= self.tx.now:
            return "closed"
        if verdict == "deny":
            return None
        if is_asker and speaker.role < run.speaker.role:  # a lesser token of theirs
            return "no_right"
        if approval.needed == 0:
            return None if is_asker else "askers"
        if is_asker and approval.needed:
            return "own"
        if not may_approve:
            return "no_right"
        return "again" if approvals.verdicts(self.tx, approval.id).get(speaker.id) == verdict else None

    def _close(self, approval: Approval, run: Run, state: approvals.ApprovalState, text: str) -> set[int]:
        approvals.update(self.tx, approval.id, state=state, expires_at=self.tx.now + self.minutes * 60)
        told = cards.close(self.tx, approval.card_topic, text)
        runs.requeue(self.tx, run)
        return told

    def _audit(self, approval: Approval, run: Run, person_id: int, action: str, outcome: str) -> None:
        what, room_id = f"#{approval.id} {approval.tool}", run.conversation.address.room_id
        caller_id, position = approval.caller_id, approval.position
        audit.record(self.tx, person_id, room_id, action, what, outcome, run_id=caller_id, position=position)

    def _ask(self, job: Run, caller: Run, position: int, act: ToolAction, needed: int | None) -> None:
        tx, address = self.tx, job.conversation.address
        what = {"tool": act.tool, "server": act.server, "shown": act.shown, "needed": needed}
        which = {"run_id": job.id, "caller_id": caller.id, "position": position}
        approval = approvals.add(tx, **which, **what, expires_at=tx.now + self.minutes * 60)
        audit.record_call(tx, caller, position, act.tool, act.shown, "asked")
        staff = (
            []
            if needed == 0
            else self.authority.people_with_role(tx, Role.operator, rooms.get(tx, address.room_id))
        )
        able = [person for person in staff if needed is None or person.id != job.speaker.id]
        mentions = []
        for person, (platform, user_id) in self.authority.reachable(able, address.platform)[
            :MAX_NOTIFIED_PEOPLE
        ]:
            if platform == address.platform and not address.private:
                mentions.append((user_id, person.name))
            elif person.id != job.speaker.id:  # they cannot see the chat in which it was asked
                to = outbox.Destination(rooms.private_address(tx, platform, user_id), "", person.language)
                card = self._card(approval, job, person.language, able)
                cards.show(tx, to, approval.card_topic, *card, kind="notice")
        card = self._card(approval, job, job.speaker.language, able)
        # Not as a reply, which on some platforms only the asker would see.
        cards.show(tx, replace(job.destination, reply_to=""), approval.card_topic, *card, mentions=mentions)

    def _card(
        self, approval: Approval, job: Run, language: str, able: list[people.PersonRecord]
    ) -> tuple[str, dict[str, str]]:
        def say(key: str, **values: object) -> str:
            return self.say(language, key, **values)

        number, needed, name = approval.id, approval.needed, job.speaker.name
        if needed == 0:
            who = say("approval.by_asker", name=name)
        elif len(able) < (needed or 1):
            who = say("approval.by_nobody", needed=needed or 1, able=len(able))
        else:
            names = ", ".join(person.label for person in able[:MAX_NOTIFIED_PEOPLE])
            who = say("approval.by_others" if needed else "approval.by_any", needed=needed, names=names)
        account = ":".join(people.get(self.tx, job.speaker.id).account)  # anybody can take any name
        heading = say("approval.heading", id=number, name=name, account=account, tool=approval.tool)
        if job.schedule_id:
            heading += " " + say("approval.scheduled", id=job.schedule_id)
        how = say("approval.how", id=number, minutes=f"{self.minutes:g}")
        commands = {say("approval.approve"): f"/approve {number}", say("approval.deny"): f"/deny {number}"}
        if approval.server:
            commands[say("approval.server")] = f"/approve {number} server"
        return f"{heading}\n\n{code_block(approval.shown)}\n\n{who}\n{how}", commands
