"""How a server fails. The texts are clauses, and may hold a secret until `Server` has redacted them."""


class Fault(Exception):
    """The server cannot be used, or a call brought no result."""


class NotSent(Fault):
    """The call certainly did not run, so it may be sent again."""


class NeedsSignIn(NotSent):
    """A person has to sign in. The text names the command."""


class Unanswered(Fault):
    """The call may have run."""
