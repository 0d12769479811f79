"""The settings of the gateway: where it listens, and the owner's token."""

from typing import Annotated

from agent_core.settings import Section, reader, setting
from agent_core.settings.field_types import MIN_TOKEN_CHARS, CountOrZero, Credential


class GatewaySettings(Section):
    """The gateway serves the HTTP API and the console."""

    heading = "Gateway"
    config_key = "gateway"

    host: Annotated[str, reader(lambda value, _: value.text().strip("[]"))] = setting(
        "127.0.0.1",
        "Where the [gateway](api.md) listens. It uses plain HTTP, so put TLS in front of any other address",
        variable="CHITAL_HOST",
        pattern=r"^([\w.-]+|[\da-fA-F]*:[\da-fA-F]*:[\w:.%]*)$",
        problem="must be a name or an address with no scheme or port, such as 127.0.0.1 or 0.0.0.0",
    )
    port: CountOrZero = setting(
        2026,
        "Its port. `0` takes a free port, which the log names. If the port is in use, the chats still work",
        variable="CHITAL_PORT",
        le=65_535,
        problem="must be a whole number from 0 to 65535, such as 2026",
    )
    token: Credential = setting(
        "",
        f"The owner's token, of {MIN_TOKEN_CHARS} characters or more",
        key="api_token",
        variable="CHITAL_API_TOKEN",
        shown_default="generated, and saved as `api-token` in the data folder",
        min_length=MIN_TOKEN_CHARS,
        problem=f"is easy to guess. Use {MIN_TOKEN_CHARS} characters or more, or unset it to have one made",
    )
