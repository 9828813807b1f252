"""The user's own variables, files and programs, less whatever a repository or a workload could have written.

Nothing here runs a program: a tool that is started reads the current folder's settings, and may be a shim
that the current folder steers.
"""

import os
from collections.abc import Iterable
from contextlib import suppress

from fumehood.hostpaths import trace, within

ETC = "/etc"


class Machine:
    def __init__(self, hostile: Iterable[str]) -> None:
        self.variables = {name: value for name, value in os.environ.items() if value}
        self.home = os.path.expanduser("~")
        self.etc = ETC
        self.user_config = self.variables.get("XDG_CONFIG_HOME", f"{self.home}/.config")
        self.system_config = self.variables.get("XDG_CONFIG_DIRS", f"{ETC}/xdg").split(":")
        folders = {os.path.realpath(folder) for folder in hostile}
        with suppress(FileNotFoundError):
            if not within(os.path.realpath(self.home), here := os.getcwd()):  # A service starts in `/`.
                folders.add(here)
        self.hostile = tuple(sorted(folders))

    def file(self, path: str) -> str | None:
        """The real path of a readable file, if the way to it touches no hostile folder."""
        path = os.path.expanduser(path)
        if not (path.startswith("/") and os.path.isfile(path) and os.access(path, os.R_OK)):
            return None
        real, links = trace(path)
        tainted = any(within(step, folder) for step in (real, *links) for folder in self.hostile)
        return None if tainted else real

    def files(self, *paths: str | None) -> list[str]:
        return [real for path in paths if path and (real := self.file(path))]

    def read(self, path: str) -> str:
        """Empty if there is no such file to trust."""
        if not (real := self.file(path)):
            return ""
        with open(real, encoding="utf-8-sig", errors="replace") as file:
            return file.read()

    @property
    def path(self) -> tuple[str, ...]:
        return tuple(self.variables.get("PATH", os.defpath).split(":"))

    def programs(self, name: str) -> list[str]:
        return self.files(*(f"{folder}/{name}" for folder in self.path if folder))
