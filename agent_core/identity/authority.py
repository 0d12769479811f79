"""A person's role in a room, from the settings and from what admins have said in chat."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from agent_core.common.roles import Role
from agent_core.db.database import Transaction
from agent_core.identity import people, rooms
from agent_core.identity.people import Account, PersonRecord

LOCAL_OWNER = ("local", "owner")
HOOK_PLATFORM = "hook"  # the platform of the account under which an alert hook acts


class Authority:
    def __init__(
        self,
        admins: Collection[Account],
        allowed: Mapping[str, frozenset[str]],
        linked: Sequence[tuple[Account, ...]],
        ceilings: Mapping[str, Role],
    ) -> None:
        self._admins, self._allowed, self._ceilings = admins, allowed, ceilings
        self._linked = {account: accounts for accounts in linked for account in accounts}

    def accounts(self, account: Account) -> tuple[Account, ...]:
        """All of one person's. The person is stored under the first."""
        return self._linked.get(account, (account,))

    def is_fixed_admin(self, account: Account) -> bool:
        """One whom no chat command can demote, so that the operator cannot be locked out."""
        return any(linked == LOCAL_OWNER or linked in self._admins for linked in self.accounts(account))

    def role(self, person: PersonRecord, room: rooms.Room | None = None) -> Role | None:
        """None for a stranger."""
        if self.accounts(person.account)[0] != person.account:  # set aside, since it was linked to another
            return None
        role = self._own_role(person)
        if room is None or (role is None and person.barred):
            return role
        role = role or room.admits
        return role and min(role, *(self._ceilings.get(name, role) for name in room.names))

    def role_of(self, tx: Transaction, person_id: int, room_id: int | None = None) -> Role | None:
        return self.role(people.get(tx, person_id), rooms.get(tx, room_id) if room_id else None)

    def people_with_role(
        self, tx: Transaction, least: Role, room: rooms.Room | None = None
    ) -> list[PersonRecord]:
        """Everybody who has at least this role, which is operator or admin."""
        for account in sorted(self._admins):  # they may never have spoken
            stored = self.accounts(account)[0]
            people.get_or_create(tx, stored, stored[1], "")
        known = people.with_role_or_account(tx, [LOCAL_OWNER, *(self.accounts(a)[0] for a in self._admins)])
        return [person for person in known if (role := self.role(person, room)) and role >= least]

    def reachable(self, persons: Iterable[PersonRecord], platform: str) -> list[tuple[PersonRecord, Account]]:
        """Each with where to notify them: on this platform, if they are on it. The owner may be on none."""
        found = []
        for person in persons:
            if accounts := [account for account in self.accounts(person.account) if account != LOCAL_OWNER]:
                found.append((person, min(accounts, key=lambda account: account[0] != platform)))
        return found

    def unclaimed(self, tx: Transaction) -> bool:
        return not (self._admins or any(self._allowed.values()) or people.anyone_granted(tx))

    def _own_role(self, person: PersonRecord) -> Role | None:
        if self.is_fixed_admin(person.account):
            return Role.admin
        if person.account[0] == HOOK_PLATFORM:
            return Role.viewer
        if person.barred or person.role:
            return person.role
        accounts = self.accounts(person.account)
        listed = any({user_id, "*"} & self._allowed.get(platform, set()) for platform, user_id in accounts)
        return Role.member if listed else None
