"""The roles that decide how much a person may do. A stranger has no role."""

from enum import IntEnum


class Role(IntEnum):
    """Each role has the rights of those below it. Stored by name."""

    viewer = 1
    member = 2
    operator = 3
    admin = 4
