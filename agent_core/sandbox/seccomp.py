"""Builds the system call filter that blocks what namespaces leave open.

- A new user namespace would let a command mount memory without limit. bwrap's own --disable-userns
  needs 0.8, and does not apply when root starts the sandbox.
- Keyrings are inherited from the bot, and may hold its user's secrets.
- A vsock reaches the hypervisor from any network namespace, and io_uring can open one unfiltered.
- fallocate can take a whole disk between two measurements. Programs write the file instead when it is absent.
- A System V segment holds memory that no process shows, so only a small one is allowed.
"""

import errno
import struct

# Per machine: the audit architecture, then the numbers of clone, unshare, socket and the keyring calls.
_MACHINES = {
    "x86_64": (0xC000003E, 56, 272, 41, (248, 249, 250)),
    "aarch64": (0xC00000B7, 220, 97, 198, (217, 218, 219)),
}
_RESERVING = {"x86_64": (285, 29), "aarch64": (47, 194)}  # the numbers of fallocate and shmget
_LARGE_SEGMENT = 0xFFFF0000  # the bits of a size from 64 kB up
_IO_URING_SETUP, _CLONE3 = 425, 435  # clone3 hides its flags from a filter; libc falls back to clone
_X32_CALL, _CLONE_NEWUSER, _AF_VSOCK = 0x40000000, 0x10000000, 40

_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24  # offsets in struct seccomp_data
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000


def syscall_filter(machine: str) -> bytes | None:
    """Return the BPF program for `bwrap --seccomp`, or None if the machine's numbers are not listed."""
    if machine not in _MACHINES:
        return None
    architecture, clone, unshare, socket, keyring = _MACHINES[machine]
    allow = _op(_RETURN, _ALLOW)
    absent = _op(_RETURN, _FAIL | errno.ENOSYS)
    refuse = _op(_RETURN, _FAIL | errno.EPERM)

    def refuse_argument(call: int, test: int, value: int) -> bytes:
        return _when(_IF_EQUAL, call, _op(_LOAD, _FIRST_ARGUMENT) + _when(test, value, refuse) + allow)

    fallocate, shmget = _RESERVING[machine]
    segment_size = [
        _op(_LOAD, _SECOND_ARGUMENT) + _when(_IF_ANY_BIT, _LARGE_SEGMENT, refuse),
        _op(_LOAD, _SECOND_ARGUMENT + 4) + _when(_IF_ANY_BIT, 0xFFFFFFFF, refuse),
    ]
    rules = [
        _op(_LOAD, _NUMBER),
        _when(_IF_ANY_BIT, _X32_CALL, absent),
        *(_when(_IF_EQUAL, call, absent) for call in (*keyring, _IO_URING_SETUP, _CLONE3)),
        refuse_argument(clone, _IF_ANY_BIT, _CLONE_NEWUSER),
        refuse_argument(unshare, _IF_ANY_BIT, _CLONE_NEWUSER),
        refuse_argument(socket, _IF_EQUAL, _AF_VSOCK),
        _when(_IF_EQUAL, fallocate, _op(_RETURN, _FAIL | errno.EOPNOTSUPP)),
        _when(_IF_EQUAL, shmget, b"".join(segment_size) + allow),
        allow,
    ]
    return _op(_LOAD, _ARCHITECTURE) + _when(_IF_EQUAL, architecture, b"".join(rules)) + absent


def fallocate_filters() -> dict[str, str]:
    """Return a program in hex for each machine, which a container adds to its engine's own filter."""
    allow, refuse = _op(_RETURN, _ALLOW), _op(_RETURN, _FAIL | errno.EOPNOTSUPP)
    programs = {}
    for machine, (fallocate, _) in _RESERVING.items():
        rule = _op(_LOAD, _NUMBER) + _when(_IF_EQUAL, fallocate, refuse)
        program = _op(_LOAD, _ARCHITECTURE) + _when(_IF_EQUAL, _MACHINES[machine][0], rule) + allow
        programs[machine] = program.hex()
    return programs


def _op(code: int, value: int, skip_if_false: int = 0) -> bytes:
    return struct.pack("=HBBI", code, 0, skip_if_false, value)


def _when(test: int, value: int, then: bytes) -> bytes:
    return _op(test, value, skip_if_false=len(then) // 8) + then
