"""Sets a sandbox up for allowed hosts, with a route to the proxy, certificates and pip."""

import importlib.util
import re
import shlex
import ssl
import sysconfig
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from agent_core.common.proxies import environment as network_environment
from agent_core.common.workspace import USER_DATA_DIR
from agent_core.sandbox.host_mounts import VENV
from agent_core.sandbox.settings import SandboxLimits

PROXY_PORT = 3128
USER_VENV = f"{USER_DATA_DIR}/.python"  # the conversation's own virtual environment

_SITE = f"lib/{Path(sysconfig.get_path('stdlib')).name}/site-packages"
_PATH_FILE = "/run/egress/toolbox.pth"
_STARTER = "/run/egress/start.py"
_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
_SYSTEM_BUNDLES = (_BUNDLE, "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem")
_BUNDLE_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    *("PIP_CERT", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"),
)
# Links, so that the environment follows the bot's Python when that moves.
USER_VENV_LINKS = {
    f"{USER_VENV}/pyvenv.cfg": f"{VENV}/pyvenv.cfg",
    f"{USER_VENV}/{_SITE}/toolbox.pth": _PATH_FILE,
    **{f"{USER_VENV}/bin/{name}": f"{VENV}/bin/python" for name in ("python3", "python")},
}
# A socket stays in the network namespace where it was made. So the bot accepts on the sandbox's own
# loopback, and no relay has to run beside the command. `_socket` loads much faster than `socket`.
_START = f"""\
import _socket, os, sys

listener = _socket.socket()
listener.bind(("127.0.0.1", {PROXY_PORT}))
listener.listen(1024)
rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, listener.fileno().to_bytes(4, sys.byteorder))
_socket.socket(fileno=int(sys.argv[1])).sendmsg([b"."], [rights])

for link, target in {USER_VENV_LINKS!r}.items():
    try:
        os.makedirs(os.path.dirname(link), exist_ok=True)
        os.symlink(target, link)
    except OSError:
        pass  # it is there already, or the folder is spoilt and a command must be able to remove it
"""
PIP_PATHS = (f"{VENV}/bin/pip", f"{VENV}/bin/pip3")
PIP_SCRIPT = f'#!/bin/sh\nexec {USER_VENV}/bin/python -P -m pip "$@"\n'
_NO_PIP = (
    '#!/bin/sh\necho "This Python came without pip. The operator can install python3-venv, '
    "or pip in the bot's environment, and restart the bot.\" >&2\nexit 127\n"
)


class Egress:
    """Holds the files and variables that give bubblewrap network access. The constructor reads the disk."""

    def __init__(self, limits: SandboxLimits) -> None:
        wheels = _pip_wheels()
        pip = PIP_SCRIPT if wheels or importlib.util.find_spec("pip") else _NO_PIP
        self.environment = environment(limits, _BUNDLE)
        self.files = {
            _STARTER: _START,
            _PATH_FILE: "\n".join([f"import site; site.addsitedir('{VENV}/{_SITE}')", *wheels[-1:], ""]),
            _BUNDLE: certificates(),
            **dict.fromkeys(PIP_PATHS, pip),
        }

    def steps(self, channel: str | None) -> list[str]:
        """Return the shell's setup commands. `channel` is its end of a unix socket to the bot, if any."""
        # Not in bwrap's own PATH: commands write to this folder, and root looks there for setpriv.
        installed = f"PATH={USER_VENV}/bin:$PATH"
        if channel is None:
            return [installed]
        start = shlex.join([f"{VENV}/bin/python", "-I", "-S", _STARTER, channel])
        return [start, f"exec {channel}>&-", installed]


def environment(limits: SandboxLimits, bundle: str) -> dict[str, str]:
    """Return the variables that point programs to the proxy, the certificates and the pip index."""
    listed = {urlsplit(f"//{entry}").hostname for entry in limits.reachable}
    # Loopback names mean the command's own servers, unless the operator has listed the host's.
    own = [name for name in ("localhost", "127.0.0.1", "::1") if name not in listed]
    proxies = dict.fromkeys(("http_proxy", "https_proxy"), f"http://127.0.0.1:{PROXY_PORT}")
    proxies["no_proxy"] = ",".join([*own, "0.0.0.0"])
    pip = {"DISABLE_PIP_VERSION_CHECK": "1", "NO_CACHE_DIR": "1", "PROGRESS_BAR": "off", "RETRIES": "2"}
    if limits.pip_index_url:
        pip["INDEX_URL"] = limits.pip_index_url
    if limits.pip_index_url.startswith("http:"):  # or pip ignores it
        pip["TRUSTED_HOST"] = urlsplit(limits.pip_index_url).netloc
    return {
        **proxies,
        **{name.upper(): value for name, value in proxies.items()},
        **dict.fromkeys(_BUNDLE_VARIABLES, bundle),
        **{f"PIP_{name}": value for name, value in pip.items()},
    }


def certificates() -> str:
    """Return the trusted certificates and nothing else, as the operator's file may hold a private key."""
    named = network_environment().get("SSL_CERT_FILE", "")
    files = [*_SYSTEM_BUNDLES, ssl.get_default_verify_paths().openssl_cafile, named]
    found: list[str] = []
    for file in files:
        with suppress(OSError):
            text = Path(file).read_text("ascii", "replace")
            found += re.findall(r"-----BEGIN (?:TRUSTED )?CERTIFICATE-----[^-]+-----END [A-Z ]+-----", text)
    return "\n".join([*dict.fromkeys(found), ""])


def _pip_wheels() -> list[str]:
    """Find the wheel that Python keeps for `ensurepip`, from which pip can run. Distributions move it."""
    folders = [Path(sysconfig.get_path("stdlib"), "ensurepip/_bundled")]
    if moved := sysconfig.get_config_var("WHEEL_PKG_DIR"):
        folders.append(Path(moved))
    return [str(wheel) for folder in folders for wheel in sorted(folder.glob("pip-*.whl"))]
