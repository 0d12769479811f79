"""A copy of the sandbox package that runs on a Python with no packages installed."""

import shutil
from pathlib import Path

from agent_core.sandbox import SandboxLimits

CORE = Path(__file__).parents[3] / "agent_core"


def copy_to(folder):
    """The settings need pydantic, so the copy has their defaults as a plain class."""
    for name in ("sandbox", "common"):
        shutil.copytree(
            CORE / name, folder / "agent_core" / name, ignore=shutil.ignore_patterns("__pycache__")
        )
    shared = "skills/_toolbox/deliverables"  # the sandbox's Python imports this as it starts
    shutil.copytree(CORE.parent / shared, folder / shared, ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "agent_core/__init__.py").touch()
    defaults = {**dict(SandboxLimits()), "reachable": ()}
    fields = "".join(f"    {name}: object = {value!r}\n" for name, value in defaults.items())
    source = f"import dataclasses\n@dataclasses.dataclass(frozen=True)\nclass SandboxLimits:\n{fields}"
    (folder / "agent_core/sandbox/settings.py").write_text(source)
    return folder
