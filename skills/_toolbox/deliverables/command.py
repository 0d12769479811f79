"""How a script ends: with a file, or with one line that says what to mend."""

import sys
from collections.abc import Callable
from pathlib import Path


class Mend(Exception):
    """The input cannot be used as it is. The text names the place and the remedy."""


def run(main: Callable[[], None]) -> None:
    try:
        main()
    except Mend as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error}. Check the path.")


def prepare(target: Path, *endings: str) -> str:
    """Make the folder for `target`, and return its ending."""
    if (ending := target.suffix.lower()) not in endings:
        raise Mend(f"{target.name} must end in {' or '.join(endings)}.")
    target.parent.mkdir(parents=True, exist_ok=True)
    return ending
