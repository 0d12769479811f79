"""Who is admitted. Nobody is, unless the settings name them or they hold the one-time code."""

import hmac
import re
import secrets

from agent_core.roles import Role
from agent_core.store import people
from agent_core.store.database import Transaction
from agent_core.store.people import Person
from bot.settings import Settings
from channels.base import Channel
from channels.messages import User

LOCAL_OWNER = ("local", "owner")

_CODE_ALPHABET = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"  # no I, L, O, 0 or 1, which are misread


class Access:
    def __init__(self, settings: Settings) -> None:
        self._admins, self._allowed = settings.admins, settings.allowed
        self._linked = {account: accounts for accounts in settings.people for account in accounts}
        self.code = "-".join("".join(secrets.choice(_CODE_ALPHABET) for _ in range(5)) for _ in range(2))

    def account(self, channel: Channel, user: User) -> tuple[str, str]:
        """The account under which a user's person is stored: of linked ones, the first."""
        account = LOCAL_OWNER if channel.abilities.local else (channel.name, user.id)
        return self._linked.get(account, (account,))[0]

    def identify(self, tx: Transaction, channel: Channel, user: User) -> tuple[Person, Role | None]:
        account = self.account(channel, user)
        person = people.identify(tx, *account, user.name, user.language)
        return person, self._role(account, person.role)

    def role_of(self, tx: Transaction, person_id: int) -> Role | None:
        return self._role(*people.standing(tx, person_id))

    def _role(self, account: tuple[str, str], granted: Role | None) -> Role | None:
        """The highest of any of the person's accounts."""
        accounts = self._linked.get(account, (account,))
        if any(linked == LOCAL_OWNER or linked in self._admins for linked in accounts):
            return Role.admin
        allowed = any({user_id, "*"} & self._allowed.get(platform, set()) for platform, user_id in accounts)
        return granted or (Role.member if allowed else None)

    def unclaimed(self, tx: Transaction) -> bool:
        """The code works only while this holds, so it works once."""
        return not (self._admins or any(self._allowed.values()) or people.anyone_granted(tx))

    def is_code(self, text: str) -> bool:
        """Letter case, spaces, quotation marks and the /start of a deep link make no difference."""
        typed = re.sub(r"^/START|[\W_]", "", text[:64].upper())
        return hmac.compare_digest(typed.encode(), self.code.replace("-", "").encode())
