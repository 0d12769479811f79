"""Runs when the sandbox's Python starts. It changes pandas' Excel writers once a program imports them.

Every Python command pays for this file, so it imports nothing that is not loaded already.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


class _ExcelImportHook:
    def find_spec(self, name: str, path: "Any", target: object = None) -> "ModuleSpec | None":
        if name != "pandas.io.excel":
            return None
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path)
        if spec is None:
            return None
        load = spec.loader.exec_module

        def load_and_change(module: "ModuleType") -> None:
            from deliverables import formulas

            load(module)
            formulas.keep_text_in_pandas()

        spec.loader.exec_module = load_and_change
        found: ModuleSpec = spec
        return found


sys.meta_path.insert(0, _ExcelImportHook())
