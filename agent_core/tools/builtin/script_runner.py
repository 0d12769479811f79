"""Runs the python tool's script from standard input. The source of this file is sent to the sandbox.

It answers as a notebook would, and briefly: the last value, the line that failed, and the files written.
"""

import ast
import contextlib
import itertools
import sys
import traceback
import warnings
from pathlib import Path

MAX_NAMED_FILES = 20
MAX_ERROR_CHARS = 600
SCRIPT = "<script>"
PICTURES = (".png", ".jpg", ".jpeg", ".svg", ".pdf")


def modification_times(root: Path) -> dict[Path, int]:
    """Return the time at which each file was last written."""
    found = {}
    for folder in ("uploads", "workspace", "outputs"):
        for path in (root / folder).glob("[!.]*"):
            with contextlib.suppress(OSError):
                if path.is_file():
                    found[path] = path.stat().st_mtime_ns
    return found


def changed_files(root: Path, before: dict[Path, int]) -> list[Path]:
    return [path for path, time in modification_times(root).items() if before.get(path) != time]


def execute(source: str) -> None:
    """Run the script, and print the value of its last expression."""
    tree, names = ast.parse(source, SCRIPT), {"__name__": "__main__"}
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    exec(compile(tree, SCRIPT, "exec"), names)
    if isinstance(last, ast.Expr):
        value = eval(compile(ast.Expression(last.value), SCRIPT, "eval"), names)
        if value is not None:
            print(value)


def explain(error: Exception, source: str, present: list[Path]) -> None:
    """Print the line that failed, the error, and a hint for the model."""
    numbers = [at.lineno for at in traceback.extract_tb(error.__traceback__) if at.filename == SCRIPT]
    if number := numbers[-1] if numbers else getattr(error, "lineno", None):
        line = "".join(source.split("\n")[number - 1 : number])
        print(f"Line {number} failed: {line.strip()[:MAX_ERROR_CHARS]}")
    print(f"{type(error).__name__}: {str(error)[:MAX_ERROR_CHARS]}")
    if isinstance(error, FileNotFoundError | EOFError) and present:
        print("These files exist:", *present[:MAX_NAMED_FILES])
    if isinstance(error, NameError):
        print("Each script starts afresh, so it must import and load all that it uses.")
    print("The same script would fail again. Write a new one that does this line in another way.")


def save_figures(root: Path, before: dict[Path, int]) -> None:
    """Save the open figures if the script saved no picture. There is no screen to show them on."""
    pyplot = sys.modules.get("matplotlib.pyplot")
    if pyplot is None or any(path.suffix in PICTURES for path in changed_files(root, before)):
        return
    names = (root / "outputs" / f"figure-{n}.png" for n in itertools.count(1))
    for number in pyplot.get_fignums()[:MAX_NAMED_FILES]:
        with contextlib.suppress(OSError):  # a viewer's run cannot write
            pyplot.figure(number).savefig(next(name for name in names if not name.exists()))


def main() -> int:
    warnings.simplefilter("ignore")  # a small model takes a warning for the error, and fixes the wrong line
    source, root, status = sys.stdin.read(), Path.cwd().parent, 0
    before = modification_times(root)
    try:
        execute(source)
        save_figures(root, before)
    except Exception as error:  # noqa: BLE001 - the model is told of it
        explain(error, source, list(before))
        status = 1
    if saved := changed_files(root, before):
        print(f"[Saved, and not sent yet: {', '.join(map(str, saved[:MAX_NAMED_FILES]))}]")
    return status


if __name__ == "__main__":
    sys.exit(main())
