"""Finds the secrets in an MCP server's command, variables, URL and headers, so that they are redacted."""

import base64
import re
from collections.abc import Iterator
from urllib.parse import unquote, unquote_plus, urlsplit

from agent_core.features.mcp.server_spec import ServerSpec

SECRET_NAME = re.compile(
    r"(?i)(key|token|secret|pass|pwd|auth(?!or\b)|credential|cookie|signature|(\b|_)(pat|sig)\b)"
    r"(?!.*(type|mode|method|dir|path|file)$)"
)
_PLAIN_WORDS = re.compile(r"[A-Za-z]{1,12}([,_][A-Za-z]{1,12})*")
_PLAIN_HEADER = re.compile(r"(?i)accept.*|content-type|user-agent|.*version|x-mcp-(toolsets|tools)")


def find_secrets(spec: ServerSpec) -> Iterator[str]:
    """Yield only likely secrets. They are also removed from the model's calls, which need plain paths."""
    flags = ["", *(word if word.startswith("-") else "" for word in spec.command)]
    pairs = [*spec.env.items(), *zip(flags, spec.command, strict=False), ("", spec.url)]
    pairs += [("key", text) for name, text in spec.headers.items() if not _is_plain(name, text)]
    if spec.oauth:
        pairs += [("secret", spec.oauth.client_secret), ("secret", spec.oauth.refresh_token)]
        pairs += [("", spec.oauth.token_url), *spec.oauth.form.items()]
    if spec.sign_in:
        pairs.append(("secret", spec.sign_in.client_secret))
    for name, text in pairs:
        yield from _in_value(name, text)


def _is_plain(name: str, text: str) -> bool:
    """Recognise a harmless header or query value. Hiding a word like "production" would damage answers."""
    return bool(
        _PLAIN_HEADER.fullmatch(name) or (_PLAIN_WORDS.fullmatch(text) and not SECRET_NAME.search(name))
    )


def _in_value(name: str, text: str) -> Iterator[str]:
    if re.match(r"[\w+:-]+://", text):
        yield from _in_url(text)
    elif SECRET_NAME.search(name) and "=" not in name and not text.startswith("--"):
        yield text
        yield re.sub(r"(?i)^(bearer|basic|token|apikey)\s+", "", text)
        yield from re.findall(r"=([^;\s]+)", text)  # cookies
    elif pair := re.fullmatch(r"([\w-]+)(?:=|: ?)(.*[^=].*)", text):  # --token=…, KEY=… or Header: …
        yield from _in_value(pair[1], pair[2])
    elif text.startswith("{"):
        for key, item in re.findall(r'"([^"]+)"\s*:\s*"([^"]+)"', text):
            yield from _in_value(key, item)
    elif re.fullmatch(r"\w[\w+/=.~-]{15,}", text) and re.search(r"\d|[A-Za-z]{20}", text):
        yield text


def _in_url(url: str) -> Iterator[str]:
    try:
        parts = urlsplit(url)
    except ValueError:
        yield url
        return
    found = [step for step in parts.path.split("/") if len(step) >= 16 or re.search(r"\d", step)]
    query = [pair.partition("=") for pair in parts.query.split("&")]
    found += [text or name for name, _, text in query if not _is_plain(name, text or name)]
    if parts.username or parts.password:
        found.append(parts.password or parts.username or "")
        login = unquote(f"{parts.username}:{parts.password or ''}")
        yield base64.b64encode(login.encode()).decode()
    for text in found:
        yield from (text, unquote(text), unquote_plus(text))
