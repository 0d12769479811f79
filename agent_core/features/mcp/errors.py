"""The errors of MCP servers.

Their messages are clauses, and may hold secrets until McpServer redacts them.
"""


class McpServerError(Exception):
    """The server cannot be used, or a call brought no result."""


class CallNotSentError(McpServerError):
    """The call certainly did not run, so it may be sent again."""


class SignInRequiredError(CallNotSentError):
    """A person has to sign in. The text names the command."""


class CallUnansweredError(McpServerError):
    """The call may have run."""
