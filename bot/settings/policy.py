"""Rules for tools, and ceilings for rooms. A slip here could allow too much, so none is passed over."""

from collections.abc import Collection

from agent_core.common.roles import Role
from agent_core.policy.settings import Effect, Policy, Rule
from bot.settings.sources import Sources
from bot.settings.values import Value, normal_key
from channels.platforms import PLATFORMS

KEYS = ("policy",)  # of config.yaml

MOST_RULES = 1_000
MOST_APPROVALS = 10
LONGEST_MINUTES = 7 * 24 * 60
EFFECTS: dict[str, Effect] = {"allow": "allow", "ask": "ask", "deny": "deny"}


def read(sources: Sources) -> Policy:
    section = sources.config["policy"]
    refuse_other_keys(section, ("rules", "read_only_tools", "trust_read_only_hints", "approval_minutes"))
    if len(rules := section["rules"].entries()) > MOST_RULES:
        raise section["rules"].error(f"has over {MOST_RULES} rules. Name several tools in one, or use *")
    if (minutes := section["approval_minutes"].number(int(Policy.approval_minutes))) > LONGEST_MINUTES:
        raise section["approval_minutes"].error(f"may be {LONGEST_MINUTES} at most, which is a week")
    return Policy(
        rules=tuple(map(_rule, rules)),
        read_only_tools=tuple(section["read_only_tools"].words()),
        trusted_hints=_names(section["trust_read_only_hints"]),
        ceilings=_ceilings(sources.config["rooms"]),
        approval_minutes=minutes,
    )


def refuse_other_keys(section: Value, known: Collection[str]) -> None:
    if any(key not in known for key in section.section()):
        raise section.error(f"has a key that is not one of: {', '.join(known)}. Check the spelling")


def read_role(value: Value, default: str = "") -> Role:
    return Role[value.choice(Role.__members__, default)]


def read_approvals(value: Value) -> int | None:
    if value and value.number(1, least=0) > MOST_APPROVALS:
        raise value.error(f"may be {MOST_APPROVALS} at most")
    return value.number(1, least=0) if value else None


def room_name(value: Value, text: str) -> str:
    platform, _, chat = (part.strip() for part in text.partition(":"))
    if platform.lower() not in PLATFORMS or not chat:
        raise value.error('must name a chat as platform:chat-id, such as "telegram:-1001". /whoami shows it')
    return f"{platform.lower()}:{chat}"


def _rule(entry: Value) -> Rule:
    refuse_other_keys(entry, ("effect", "tool", "server", "role", "room", "approvals"))
    for key, value in entry.section().items():
        if not (value.entries() and all(value.entries())):  # read as "any", it would widen the rule
            raise entry.error(f"has an empty {key}. Fill it in, or leave it out")
    effect = EFFECTS[entry["effect"].choice(EFFECTS, "ask" if entry["approvals"] else "")]
    if entry["approvals"] and effect != "ask":
        raise entry["approvals"].error("goes only with effect: ask")
    roles = [Value(entry["role"].name, entry.origin, word) for word in entry["role"].words()]
    return Rule(
        effect,
        tools=tuple(entry["tool"].words()),
        servers=_names(entry["server"]),
        roles=tuple(map(read_role, roles)),
        rooms=tuple(room_name(entry["room"], word) for word in entry["room"].words()),
        approvals=read_approvals(entry["approvals"]),
    )


def _names(value: Value) -> tuple[str, ...]:
    """A server's name may hold spaces."""
    return tuple(name.strip() for entry in value.entries() for name in entry.text().split(","))


def _ceilings(rooms: Value) -> dict[str, Role]:
    written = {str(key): rooms[normal_key(key)] for key in (rooms.written if rooms.section() else ())}
    return {
        room_name(room, key): read_role(room["ceiling"]) for key, room in written.items() if room["ceiling"]
    }
