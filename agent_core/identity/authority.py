"""Works out a person's role in a room, from the settings and from what admins have granted in chat."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from agent_core.common.roles import Role
from agent_core.db.database import Transaction
from agent_core.identity import people, rooms
from agent_core.identity.people import Account, PersonRecord

LOCAL_OWNER = ("local", "owner")
HOOK_PLATFORM = "hook"  # the platform of the account under which an alert hook acts


class Authority:
    """Answers who has which role. `ceilings` holds the maximum role in each named room."""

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
        """Return all accounts that are linked to this one. The person is stored under the first."""
        return self._linked.get(account, (account,))

    def is_fixed_admin(self, account: Account) -> bool:
        """Return whether no chat command can demote this admin, so that the operator is never locked out."""
        return any(linked == LOCAL_OWNER or linked in self._admins for linked in self.accounts(account))

    def role(self, person: PersonRecord, room: rooms.Room | None = None) -> Role | None:
        """Return a person's role, in `room` if one is given, or None for a stranger."""
        if self.accounts(person.account)[0] != person.account:  # set aside, since it was linked to another
            return None
        role = self._own_role(person)
        if room is None or (role is None and person.barred):
            return role
        role = role or room.admits
        return role and min(role, *(self._ceilings.get(name, role) for name in room.names))

    def role_of(self, tx: Transaction, person_id: int, room_id: int | None = None) -> Role | None:
        """Like `role`, for a person and a room that are given by id."""
        return self.role(people.get(tx, person_id), rooms.get(tx, room_id) if room_id else None)

    def people_with_role(
        self, tx: Transaction, minimum: Role, room: rooms.Room | None = None
    ) -> list[PersonRecord]:
        """Return everybody who has at least this role, which must be operator or admin."""
        for account in sorted(self._admins):  # they may never have spoken
            stored = self.accounts(account)[0]
            people.get_or_create(tx, stored, stored[1], "")
        known = people.with_role_or_account(tx, [LOCAL_OWNER, *(self.accounts(a)[0] for a in self._admins)])
        return [person for person in known if (role := self.role(person, room)) and role >= minimum]

    def reachable(self, persons: Iterable[PersonRecord], platform: str) -> list[tuple[PersonRecord, Account]]:
        """Pair each person with the account to notify, on this platform if they have one there.

        The local owner is left out unless a chat account is linked.
        """
        found = []
        for person in persons:
            if accounts := [account for account in self.accounts(person.account) if account != LOCAL_OWNER]:
                found.append((person, min(accounts, key=lambda account: account[0] != platform)))
        return found

    def unclaimed(self, tx: Transaction) -> bool:
        """Return whether nobody has been given access yet, in the settings or in chat."""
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
