from dataclasses import replace

import pytest

from agent_core.sandbox import SandboxLimits, SandboxUnavailableError, open_sandbox
from agent_core.sandbox.bubblewrap_diagnosis import HostInfo, diagnose

HOST = HostInfo(distributions=("ubuntu", "debian"), bwrap="/usr/bin/bwrap", version=(0, 9, 0))
APPARMOR = {"kernel.apparmor_restrict_unprivileged_userns": "1"}
NO_NAMESPACE = "bwrap: No permissions to create new namespace, likely because the kernel does not allow it"
NO_PROC = "bwrap: Can't mount proc on /newroot/proc: Operation not permitted"
NO_SPACE = "bwrap: Creating new namespace failed: nesting depth or /proc/sys/user/max_*_namespaces exceeded"


@pytest.mark.parametrize(
    ("facts", "error", "remedy"),
    [
        ({"system": "darwin", "bwrap": None}, "", "this is macOS"),
        ({"bwrap": None}, "", "Run: sudo apt-get install -y bubblewrap"),
        ({"bwrap": None, "root": True, "distributions": ("rocky", "rhel")}, "", "Run: dnf install"),
        ({"bwrap": None, "distributions": ("nixos",)}, "", "your system's bubblewrap package"),
        ({"version": (0, 4, 1)}, "", "0.4.1 is too old"),
        ({"sysctl": APPARMOR}, "bwrap: setting up uid map: Permission denied", "apparmor_parser -r"),
        ({"sysctl": APPARMOR}, "bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted", "userns,"),
        ({"container": True}, NO_NAMESPACE, "seccomp=unconfined"),
        ({"container": True, "sysctl": APPARMOR}, NO_NAMESPACE, "On the host, also run"),
        ({"container": True, "root": True}, "bwrap: Creating new namespace failed", "--user 1000:1000"),
        ({"container": True}, NO_PROC, "masks parts of /proc"),
        ({"sysctl": {"user.max_user_namespaces": "0"}}, NO_SPACE, "user.max_user_namespaces=15000"),
        ({"sysctl": {"kernel.unprivileged_userns_clone": "0"}}, NO_NAMESPACE, "userns_clone=1"),
        ({}, NO_NAMESPACE, "RestrictNamespaces"),
    ],
)
def test_each_cause_gets_its_remedy(facts, error, remedy):
    assert remedy in diagnose(replace(HOST, **facts), error)


@pytest.mark.parametrize("facts", [{"container": True}, {"sysctl": APPARMOR}])
def test_an_unrelated_failure_is_quoted_and_not_blamed_on_the_machine(facts):
    error = "bwrap: execvp setsid: Permission denied"
    assert error in diagnose(replace(HOST, **facts), error)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("none", "set to none"),
        ("chroot", "no sandbox called 'chroot'"),
    ],
)
async def test_other_kinds_give_no_sandbox(name, cause):
    with pytest.raises(SandboxUnavailableError, match=cause):
        await open_sandbox(name, SandboxLimits())
