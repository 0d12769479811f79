"""MCP servers, in the shape that other programs use, and the secrets among their settings."""

import base64
import json
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, unquote_plus, urlsplit

from agent_core.features.mcp.settings import McpSettings, OAuth, ServerSpec, SignIn
from agent_core.features.mcp.tool_list import digest
from bot.settings.sources import Sources
from bot.settings.values import REFERENCE, SettingsError, Value

KEYS = ("mcpservers", "mcp_servers")  # of config.yaml

MAX_SERVERS = 100
TRANSPORTS = {"stdio": "stdio", "sse": "sse", "http": "http", "streamablehttp": "http"}
COMMON = (
    *("enabled", "disabled", "description", "type", "transport"),
    *("session_init_timeout", "tool_call_timeout", "max_calls"),
)
LOCAL = ("command", "args", "env", "cwd")
REMOTE = ("url", "headers", "oauth")
OAUTH = ("enabled", "grant_type", "client_id", "client_secret", "scope", "resource")
WITHOUT_BROWSER = ("token_url", "audience", "extra_token_params", "refresh_token")
WITH_BROWSER = ("issuer", "redirect_uri", "client_metadata_url")
GRANTS = {"client_credentials": ("client_id", "client_secret"), "refresh_token": ("refresh_token",)}

_VARIABLE = re.compile(
    r"\$\$"
    r"|\$\{(?:env:)?(?P<braced>\w+)(?::-(?P<default>(?:[^{}]|\{[^{}]*\})*))?\}"
    r"|(?<![A-Za-z0-9])\$(?P<bare>[A-Z_][A-Z0-9_]*)\b"
)
_SCHEME_AND_VARIABLE = re.compile(r"(?i)(bearer|basic|token) \$\{?\w+\}?")
_SECRET_NAME = re.compile(
    r"(?i)(key|token|secret|pass|pwd|auth(?!or\b)|credential|cookie|signature|(\b|_)(pat|sig)\b)"
    r"(?!.*(type|mode|method|dir|path|file)$)"
)
_PLAIN_WORDS = re.compile(r"[A-Za-z]{1,12}([,_][A-Za-z]{1,12})*")
_PLAIN_HEADER = re.compile(r"(?i)accept.*|content-type|user-agent|.*version|x-mcp-(toolsets|tools)")


def read(sources: Sources, deerflows: Value | None = None) -> McpSettings:
    """`deerflows` is the section in DeerFlow's file, where a server that cannot be read is only left out."""
    servers: list[ServerSpec] = []
    secrets: set[str] = set()
    for section in filter(None, (*(sources.config[key] for key in KEYS), deerflows)):
        for name, value in section.named().items():
            reader = _Reader(sources, as_deerflow=section is deerflows)
            try:
                if not _is_on(value):
                    continue
                if not 0 < len(name) <= 64 or not name.isprintable() or name in (s.name for s in servers):
                    raise section.error("must give each server a name of its own, of at most 64 characters")
                servers.append(reader.server(name, value))
            except SettingsError as error:
                if section is not deerflows:
                    raise
                sources.warnings.append(f"{error} That server is off.")
                continue
            secrets |= {*reader.filled, *_secrets(servers[-1])}
        if len(servers) > MAX_SERVERS:
            raise section.error(f"has over {MAX_SERVERS} servers. Switch some off")
    lines = {line.strip() for secret in secrets for line in secret.splitlines()}
    quoted = {json.dumps(secret)[1:-1] for secret in secrets}  # as a server would send one back
    return McpSettings(tuple(servers), frozenset((secrets | lines | quoted) - {""}))


class _Reader:
    """Reads one server, and notes the values that it took from variables."""

    def __init__(self, sources: Sources, *, as_deerflow: bool) -> None:
        self._sources, self._as_deerflow = sources, as_deerflow
        self._env: Mapping[str, str] = {}
        self.filled: set[str] = set()

    def server(self, name: str, value: Value) -> ServerSpec:
        transport = _transport(value)
        self._sources.warn_of_other_keys(value, COMMON + (LOCAL if transport == "stdio" else REMOTE))
        spec = ServerSpec(
            name,
            transport,
            "".join(filter(str.isprintable, " ".join(value["description"].prose().split()))),
            handshake_seconds=_seconds(value["session_init_timeout"], ServerSpec.handshake_seconds),
            call_seconds=_seconds(value["tool_call_timeout"], ServerSpec.call_seconds),
            max_calls=value["max_calls"].number(ServerSpec.max_calls),
        )
        if transport == "stdio":
            self._env = self._table(value["env"], r"[A-Za-z_][A-Za-z0-9_]*")
            return replace(spec, command=self._command(value), env=self._env, cwd=self._cwd(value["cwd"]))
        headers = self._table(value["headers"], r"[A-Za-z0-9_.-]+")
        if not all(re.fullmatch(r"[ -~]*", text) for text in headers.values()):
            raise value["headers"].error("holds a line break or a character that is not ASCII. Type it again")
        url = self._url(value["url"])
        if not (value["type"] or value["transport"]) and re.search(r"/sse/?(\?|$)", url):
            spec = replace(spec, transport="sse")
        return self._with_credentials(replace(spec, url=url, headers=headers), value["oauth"])

    def _text(self, value: Value) -> str:
        def fill(match: re.Match[str]) -> str:
            if not (name := match["braced"] or match["bare"]):
                return "$"
            if match["default"] is not None and not (
                self._env.get(name) or value.variables.get(name.upper())
            ):
                default = _VARIABLE.sub(fill, match["default"])
                if _SECRET_NAME.search(name):
                    self.filled.add(default.strip())
                return default
            if self._as_deerflow and ".env." in value.name and name.upper() not in value.variables:
                self._sources.warn(value, "refers to a variable that is not set. As in DeerFlow, it is empty")
                return ""
            text = self._env.get(name) or replace(value, written=f"${name}").raw
            if _SECRET_NAME.search(name) or not re.match(r"[/~]|\w+://", text):
                self.filled.add(text.strip())
            return str(text)

        written = value.written
        if isinstance(written, dict | list):
            raise value.error("must be text. Put it in quotes")
        text = "" if written is None else json.dumps(written) if type(written) is bool else str(written)
        if whole := REFERENCE.fullmatch(text.strip()):
            text = f"${{{whole[1]}}}"
        elif self._as_deerflow and not _SCHEME_AND_VARIABLE.fullmatch(text):
            text = text.replace("$", "$$")  # DeerFlow fills in only a whole value
        if "\0" in (text := _VARIABLE.sub(fill, text).strip()):
            raise value.error("holds an invisible character. Type it again")
        return text

    def _table(self, section: Value, name_pattern: str) -> dict[str, str]:
        table = section.named()
        if not all(re.fullmatch(name_pattern, name) for name in table):
            raise section.error("has a name that cannot be used. Write `NAME: value` lines")
        return {name: self._text(value) for name, value in table.items()}

    def _command(self, server: Value) -> tuple[str, ...]:
        command, args = server["command"], server["args"]
        # A whole command line may be written in one, as in a shell. A full path may hold spaces.
        whole = isinstance(command.written, str) and command.written.strip().startswith("/") and args
        words = [*([command] if whole else _words(command)), *_words(args)]
        program, *rest = [self._text(word) for word in words] or [""]
        if not program:
            raise command.error("is empty. Name the program that starts the server")
        return (str(Path.home() / program[2:]) if program.startswith("~/") else program, *rest)

    def _cwd(self, value: Value) -> str | None:
        text = _Reader(self._sources, as_deerflow=False)._text(value)  # a folder's name is no secret
        folder = replace(value, written=text.replace("$", "$$"), literal=True)
        return str(folder.path(Path(value.origin).parent, {})) if folder else None

    def _url(self, value: Value) -> str:
        """Unlike a base URL, it keeps its query and its final slash."""
        text = self._text(value).strip("<>")
        base = re.split(r"[?#]", text)[0]
        checked = replace(value, written=base).url()
        if re.search(r"\s", text) or not text.isprintable():
            raise value.error("is not a plain URL. Write it like https://example.com/path")
        return checked + "/" * base.endswith("/") + text.removeprefix(base)

    def _with_credentials(self, spec: ServerSpec, section: Value) -> ServerSpec:
        if section.written is False or not _is_on(section):
            return spec
        usual = "authorization_code"
        if any(section[key] for key in WITHOUT_BROWSER) or (
            section["client_secret"] and not section["issuer"]
        ):
            usual = "client_credentials"
        if (grant := section["grant_type"].choice((*GRANTS, "authorization_code"), usual)) in GRANTS:
            return replace(spec, oauth=self._oauth(section, grant, spec.url))
        # The SDK would drop an Authorization header, and with it the login that a URL holds.
        has_header = any(name.lower() == "authorization" and text for name, text in spec.headers.items())
        if not section and (has_header or "@" in urlsplit(spec.url).netloc):
            return spec
        return replace(spec, sign_in=self._sign_in(section, spec.name))

    def _resource(self, section: Value) -> str | None:
        return "" if section["resource"].written is False else self._text(section["resource"]) or None

    def _sign_in(self, section: Value, server: str) -> SignIn:
        self._sources.warn_of_other_keys(section, OAUTH + WITH_BROWSER)
        needs = {
            "client_id": ("issuer", "redirect_uri"),
            "client_secret": ("client_id",),
            "client_metadata_url": ("redirect_uri",),
        }
        for given, needed in needs.items():
            if section[given] and (missing := [key for key in needed if not section[key]]):
                raise section.error(f"has a {given}, and lacks {' and '.join(missing)}. See docs/guides/mcp.md")
        return SignIn(
            self._sources.home / "mcp" / "sign-ins" / digest(server),
            tuple(" ".join(map(self._text, section["scope"].entries())).split()) or None,
            self._resource(section),
            client_id=self._text(section["client_id"]),
            client_secret=self._text(section["client_secret"]),
            **{key: self._url(section[key]) for key in WITH_BROWSER if section[key]},
        )

    def _oauth(self, section: Value, grant: str, url: str) -> OAuth:
        self._sources.warn_of_other_keys(section, OAUTH + WITHOUT_BROWSER)
        if missing := [key for key in ("token_url", *GRANTS[grant]) if not section[key]]:
            raise section.error(f"lacks {' and '.join(missing)}. Add what the server's makers gave you")
        form = {key: " ".join(map(self._text, section[key].entries())) for key in ("scope", "audience")}
        form = {key: text for key, text in form.items() if text}
        if resource := self._resource(section):
            form["resource"] = resource
        form |= self._table(section["extra_token_params"], r".+")
        return OAuth(
            self._url(section["token_url"]),
            self._text(section["client_id"]),
            self._text(section["client_secret"]),
            form,
            self._text(section["refresh_token"]) if grant == "refresh_token" else "",
            _canonical(url) if resource is None and "resource" not in form else "",
        )


def _canonical(url: str) -> str:
    """The server's name in a token request. A login or a query may be a secret, so it is left out."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}{parts.path * (parts.path != '/')}"


def _words(value: Value) -> list[Value]:
    if not isinstance(value.written, str):
        return value.entries()
    # A default may hold spaces and quotes, so the variables are set aside while the line is split.
    variables = (match[0] for match in _VARIABLE.finditer(value.written))
    try:
        words = shlex.split(_VARIABLE.sub("\0", value.written))
    except ValueError:
        raise value.error("has an unclosed quote. Write the arguments as a list under args") from None
    return [replace(value, written=re.sub("\0", lambda _: next(variables, "\0"), word)) for word in words]


def _is_on(section: Value) -> bool:
    return section["enabled"].switch(default=True) and not section["disabled"].switch(default=False)


def _transport(server: Value) -> str:
    if named := server["type"] or server["transport"]:
        if not (transport := TRANSPORTS.get(re.sub(r"[-_ ]", "", named.keyword()))):
            raise named.error("must be one of: stdio, sse, http")
        if not server[needed := "command" if transport == "stdio" else "url"]:
            raise server.error(f"is of the type {transport}, and needs a {needed}")
        return transport
    if bool(server["command"]) == bool(server["url"]):
        raise server.error("needs either a command or a url")
    return "stdio" if server["command"] else "http"


def _seconds(value: Value, default: float) -> float:
    if type(value.written) is float and 0 < value.written < 10**9:
        return value.written
    return value.number(int(default))


def _secrets(spec: ServerSpec) -> Iterator[str]:
    """Not every value: a hidden text is also taken out of the model's calls, and a path is needed there."""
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
    """Of a header or a query. To hide a word such as "production" would mangle every answer."""
    return bool(
        _PLAIN_HEADER.fullmatch(name) or (_PLAIN_WORDS.fullmatch(text) and not _SECRET_NAME.search(name))
    )


def _in_value(name: str, text: str) -> Iterator[str]:
    if re.match(r"[\w+:-]+://", text):
        yield from _in_url(text)
    elif _SECRET_NAME.search(name) and "=" not in name and not text.startswith("--"):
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
