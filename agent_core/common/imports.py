"""Imports a slow module without holding up the event loop."""

import asyncio
import importlib
import threading
from types import ModuleType

_ONE_AT_A_TIME = threading.Lock()  # two threads that import the same package can see it half made
_loaded: dict[str, ModuleType] = {}


async def import_in_thread(name: str) -> ModuleType:
    def load() -> ModuleType:
        with _ONE_AT_A_TIME:
            return importlib.import_module(name)

    if name not in _loaded:
        _loaded[name] = await asyncio.to_thread(load)
    return _loaded[name]
