"""Let a cell import a module that was written a moment ago."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any


class SecondLook:
    """The last finder. Python keeps a folder's listing until its time changes; cells outrun that clock."""

    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        from importlib.machinery import PathFinder

        try:
            folders = [os.getcwd()] if path is None else path
        except OSError:
            return None
        for folder in folders:
            if forget := getattr(sys.path_importer_cache.get(folder), "invalidate_caches", None):
                forget()
        return PathFinder.find_spec(name, path, target)
