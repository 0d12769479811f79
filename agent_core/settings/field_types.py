"""The types of settings. Each accepts `$NAME`, and the ways in which people usually write such a value."""

from typing import Annotated

from pydantic import Field

from agent_core.common.roles import Role
from agent_core.settings.section import SettingsSources, reader
from agent_core.settings.values import Value

MIN_TOKEN_CHARS = 16  # a shorter token could be guessed


def read_room(value: Value, text: str, sources: SettingsSources) -> str:
    """Return `text` as "platform:chat". An error names `value`, where the text was written."""
    platform, _, chat = (part.strip() for part in text.partition(":"))
    if platform.lower() not in sources.platforms or not chat:
        raise value.error('must name a chat as platform:chat-id, such as "telegram:-1001". /whoami shows it')
    return f"{platform.lower()}:{chat}"


def _read_switch(value: Value, _: SettingsSources) -> bool | str:
    return value.switch() if isinstance(value.written, bool) or value.text() else ""


def _read_model_name(value: Value, sources: SettingsSources) -> str | None:
    names: dict[str, str] = {model.name.lower(): model.name for model in sources.models}
    if not names:
        return None
    if name := names.get(value.text().lower()):
        return name
    if not sources.deerflow:  # in DeerFlow's file, it may name a model that was skipped
        raise value.error(f"must name a configured model: {', '.join(names.values())}")
    sources.warn(value, "names no model that can be used, so the conversation's model is used")
    return None


AS_KEYWORD = reader(lambda value, _: value.keyword())  # for a Literal
AS_INTEGER = reader(lambda value, _: value.integer())
AS_WORDS = reader(lambda value, _: value.words())

Text = Annotated[str, reader(lambda value, _: value.text())]  # one line
Prose = Annotated[str, reader(lambda value, _: value.prose())]  # it keeps its quotes and line breaks
Credential = Annotated[str, reader(lambda value, _: value.credential()), Field(repr=False)]
Switch = Annotated[bool, reader(_read_switch)]
Count = Annotated[int, Field(ge=1), AS_INTEGER]
CountOrZero = Annotated[int, Field(ge=0), AS_INTEGER]
Words = Annotated[tuple[str, ...], AS_WORDS]  # a list, or one line with commas or spaces
RoleName = Annotated[Role, reader(lambda value, _: Role[value.choice(Role.__members__)])]
ModelName = Annotated[str | None, reader(_read_model_name)]  # one of the configured models
