"""The standard library has no files to come from later, so all that cells may import is imported now."""

import asyncio
import os
import pkgutil
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module

_MODULES = """
    __future__ _strptime abc argparse array ast asyncio base64 binascii bisect calendar cmath codecs colorsys
    concurrent.futures configparser contextlib contextvars copy csv dataclasses datetime decimal difflib dis
    enum errno fnmatch fractions functools gc getopt glob graphlib gzip hashlib heapq hmac http inspect io
    ipaddress itertools keyword locale logging marshal math mimetypes numbers operator os pathlib pickle
    platform plistlib pprint queue quopri random re reprlib secrets shlex shutil socket sqlite3 statistics
    string string.templatelib struct subprocess tarfile tempfile textwrap threading time timeit tokenize
    traceback types typing unicodedata unittest unittest.mock uuid warnings weakref xml.dom.minidom
    xml.dom.expatbuilder xml.etree.ElementTree zipfile zlib urllib.parse
"""
_PACKAGES = "collections email encodings html json tomllib"
_SPEEDUPS = "_pylong _suggestions _colorize"


class Loop(asyncio.BaseEventLoop):
    """There is nothing to wait for but time, and the usual loop needs a pair of sockets."""

    def __init__(self) -> None:
        super().__init__()
        self._selector = self

    def select(self, timeout: float | None) -> list[object]:
        if timeout is None:
            raise RuntimeError("every task is waiting, and nothing is left to wake one")
        time.sleep(timeout)
        return []

    def add_reader(self, fd: object, callback: Callable[..., object], *arguments: object) -> None:
        """Only a tool's call asks, and it has its answer by the next turn."""
        self.call_soon(callback, *arguments)

    def remove_reader(self, fd: object) -> bool:
        return True

    def _process_events(self, events: object) -> None:
        """There are none."""

    def _write_to_self(self) -> None:
        """No other thread can wake it."""


def load() -> None:
    with warnings.catch_warnings(action="ignore"):
        for name in _MODULES.split():
            import_module(name)
        for package in map(import_module, _PACKAGES.split()):
            found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
            for name in (each.name for each in found if not each.name.endswith("__main__")):
                with suppress(ImportError):  # Such as Windows' codecs.
                    import_module(name)
        for name in _SPEEDUPS.split():
            with suppress(ImportError):
                import_module(name)
    vars(asyncio)["new_event_loop"] = vars(asyncio.events)["new_event_loop"] = Loop
    vars(os).setdefault("register_at_fork", lambda **_: None)
    sys.dont_write_bytecode = True
