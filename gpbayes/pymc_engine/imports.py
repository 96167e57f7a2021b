"""Import nutpie without ArviZ, which would take a sixth of a small check to load.

nutpie uses ArviZ only to wrap its draws, and the engine reads them raw.
"""

import sys
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any


class _Deferred(ModuleType):
    """Stands for a module until something is asked of it."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(import_module(self.__name__), name)


@cache
def nutpie() -> Any:
    """The package. Whoever else uses it in this process finds it whole."""
    stand_in = _Deferred("arviz")
    sys.modules.setdefault("arviz", stand_in)
    try:
        import_module("nutpie.compiled_pyfunc")
    finally:
        if sys.modules["arviz"] is stand_in:
            del sys.modules["arviz"]
    return sys.modules["nutpie"]
