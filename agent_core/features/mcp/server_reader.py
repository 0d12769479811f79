"""Reads the settings of one MCP server, in the form that other MCP clients use too."""

import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from agent_core.features.mcp.server_secrets import SECRET_NAME
from agent_core.features.mcp.server_spec import OAuth, ServerSpec, SignIn
from agent_core.features.mcp.tool_list import digest
from agent_core.settings import SettingsSources, Value
from agent_core.settings.values import REFERENCE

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


class ServerReader:
    """Reads one server, and notes the values that it took from variables."""

    def __init__(self, sources: SettingsSources, *, as_deerflow: bool) -> None:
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
                if SECRET_NAME.search(name):
                    self.filled.add(default.strip())
                return default
            if self._as_deerflow and ".env." in value.name and name.upper() not in value.variables:
                self._sources.warn(value, "refers to a variable that is not set. As in DeerFlow, it is empty")
                return ""
            text = self._env.get(name) or replace(value, written=f"${name}").raw
            if SECRET_NAME.search(name) or not re.match(r"[/~]|\w+://", text):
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
        text = ServerReader(self._sources, as_deerflow=False)._text(value)  # a folder's name is no secret
        folder = replace(value, written=text.replace("$", "$$"), literal=True)
        return str(folder.path(Path(value.origin).parent, {})) if folder else None

    def _url(self, value: Value) -> str:
        """Read a URL. Unlike a base URL, it keeps its query and its final slash."""
        text = self._text(value).strip("<>")
        base = re.split(r"[?#]", text)[0]
        checked = replace(value, written=base).url()
        if re.search(r"\s", text) or not text.isprintable():
            raise value.error("is not a plain URL. Write it like https://example.com/path")
        return checked + "/" * base.endswith("/") + text.removeprefix(base)

    def _with_credentials(self, spec: ServerSpec, section: Value) -> ServerSpec:
        if section.written is False or not is_enabled(section):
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
                raise section.error(
                    f"has a {given}, and lacks {' and '.join(missing)}. See docs/guides/mcp.md"
                )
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
            self._sources.home / "mcp" / "refresh-tokens",
        )


def _canonical(url: str) -> str:
    """Return the server's URL for a token request, without a login or a query, which may be secret."""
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


def is_enabled(section: Value) -> bool:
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
