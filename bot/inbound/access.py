"""Decides who may use the bot: those named by the settings or an admin, or who have the one-time code."""

import hmac
import re
import secrets

from agent_core.identity.authority import LOCAL_OWNER, Authority
from agent_core.identity.people import Account
from agent_core.policy.settings import Policy
from bot.settings import Settings
from channels.base import Channel
from channels.messages import User

_CODE_ALPHABET = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"  # no I, L, O, 0 or 1, which are misread


class Access(Authority):
    """Adds channel accounts and the one-time code to the rules about roles."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(
            settings.admins, settings.allowed, settings.people, settings.sections[Policy].ceilings
        )
        # It works only while nobody is admitted, so it works once.
        self.code = "-".join("".join(secrets.choice(_CODE_ALPHABET) for _ in range(5)) for _ in range(2))

    def account(self, channel: Channel, user: User) -> Account:
        """Return the account under which a platform's user is stored."""
        return self.accounts(LOCAL_OWNER if channel.capabilities.local else (channel.name, user.id))[0]

    def is_code(self, text: str) -> bool:
        """Return whether a text is the one-time code, ignoring case, punctuation and a deep link's /start."""
        typed = re.sub(r"^/START|[\W_]", "", text[:64].upper())
        return hmac.compare_digest(typed.encode(), self.code.replace("-", "").encode())
