"""Explains why bubblewrap does not start, and how to fix it."""

import os
import platform
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

MIN_BWRAP_VERSION = (0, 5)

_APPARMOR = "kernel.apparmor_restrict_unprivileged_userns"
_USER_NAMESPACES = {"user.max_user_namespaces": 15000, "kernel.unprivileged_userns_clone": 1}
_INSTALL = {
    "debian": "apt-get install -y bubblewrap",
    "ubuntu": "apt-get install -y bubblewrap",
    "fedora": "dnf install -y bubblewrap",
    "rhel": "dnf install -y bubblewrap",
    "arch": "pacman -S bubblewrap",
    "suse": "zypper install -y bubblewrap",
    "alpine": "apk add bubblewrap bash setpriv",
}
_REFUSALS = ("namespace", "uid map", "uid_map", "operation not permitted", "permission denied")


@dataclass(frozen=True)
class HostInfo:
    """The facts about a machine that decide whether bubblewrap can work on it."""

    system: str = "linux"
    distributions: tuple[str, ...] = ()  # ID and ID_LIKE of os-release
    root: bool = False
    container: bool = False
    sysctl: dict[str, str] = field(default_factory=dict)
    bwrap: str | None = None
    version: tuple[int, ...] = ()


def inspect_host(bwrap: str | None, version: tuple[int, ...]) -> HostInfo:
    """Collect the facts about this machine."""
    release, sysctl = {}, {}
    with suppress(OSError):
        release = platform.freedesktop_os_release()
    for name in (_APPARMOR, *_USER_NAMESPACES):
        with suppress(OSError):
            sysctl[name] = Path("/proc/sys", *name.split(".")).read_text().strip()
    markers = ("/.dockerenv", "/run/.containerenv", "/run/systemd/container")
    return HostInfo(
        system=sys.platform,
        distributions=tuple(f"{release.get('ID', '')} {release.get('ID_LIKE', '')}".split()),
        root=os.geteuid() == 0,
        container="KUBERNETES_SERVICE_HOST" in os.environ or any(Path(path).exists() for path in markers),
        sysctl=sysctl,
        bwrap=bwrap,
        version=version,
    )


def diagnose(host: HostInfo, error: str) -> str:
    """Return the cause and the fix, given what bwrap printed (nothing, if it was not started)."""
    sudo = "" if host.root else "sudo "
    if host.system != "linux":
        name = "macOS" if host.system == "darwin" else host.system
        return f"bubblewrap needs Linux, and this is {name}. Use Docker, with CHITAL_SANDBOX=auto or docker."
    if host.bwrap is None:
        install = next((_INSTALL[name] for name in host.distributions if name in _INSTALL), None)
        remedy = f"Run: {sudo}{install}" if install else "Install your system's bubblewrap package."
        return f"bubblewrap is not installed. {remedy}"
    if host.version and host.version < MIN_BWRAP_VERSION:
        return (
            f"bubblewrap {'.'.join(map(str, host.version))} is too old: 0.5 or newer is needed. Upgrade to "
            "Ubuntu 22.04, Debian 12 or later, or build https://github.com/containers/bubblewrap and put "
            "its bwrap first on PATH."
        )
    error = " ".join(error.split())[-400:]
    if any(sign in error.lower() for sign in _REFUSALS) and (reason := _refusal(host, error, sudo)):
        return reason
    return (
        f"bubblewrap could not run a command ({error or 'it printed nothing'}). Check that bash and "
        "util-linux are installed, that every user may read Python's files (chmod -R a+rX), and that no "
        "service setting, such as systemd's RestrictNamespaces, forbids namespaces."
    )


def _refusal(host: HostInfo, error: str, sudo: str) -> str | None:
    if "mount proc" in error and host.container:
        return (
            "This container masks parts of /proc, so bubblewrap cannot mount its own. Start it with "
            "--security-opt systempaths=unconfined (Podman: --security-opt unmask=ALL; Kubernetes: "
            "procMount: Unmasked)."
        )
    if not any(sign in error for sign in ("namespace", "uid map", "uid_map", "loopback", "slave", "pivot")):
        return None
    for name, value in _USER_NAMESPACES.items():
        if host.sysctl.get(name) == "0" and not host.root:
            return (
                f"User namespaces are turned off ({name} is 0). On the host, run: echo '{name}={value}' | "
                "sudo tee /etc/sysctl.d/60-bubblewrap.conf && sudo sysctl --system"
            )
    restricted = host.sysctl.get(_APPARMOR) == "1"
    if host.container:
        return (
            "This container's seccomp or AppArmor profile forbids the namespaces that bubblewrap needs. "
            "Start it with --security-opt seccomp=unconfined --security-opt apparmor=unconfined "
            "--security-opt systempaths=unconfined"
            + (" and as an ordinary user (--user 1000:1000)." if host.root else ".")
            + (f" On the host, also run: sudo sysctl -w {_APPARMOR}=0" if restricted else "")
        )
    if restricted and not host.root:
        return (
            "AppArmor restricts user namespaces, as Ubuntu does from 24.04. Allow them for bubblewrap: "
            f"echo 'abi <abi/4.0>, profile bwrap {host.bwrap} flags=(unconfined) {{ userns, }}' | "
            f"{sudo}tee /etc/apparmor.d/bwrap && {sudo}apparmor_parser -r /etc/apparmor.d/bwrap"
        )
    return None
