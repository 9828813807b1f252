"""What PATH leads to, so that a developer's tools work with no configuration.

The answer is an allow list of paths, because a back end may be able to grant and not to hide. It is
remembered for as long as the variables stay the same.
"""

from __future__ import annotations

import os
import sys
from functools import lru_cache

from fumehood.backends.toolchains.layouts import CHOICE_VARIABLES, HOMES, PREFIX_VARIABLES, SETTINGS
from fumehood.backends.toolchains.survey import Survey
from fumehood.hostpaths import within

_SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
PLAIN_PATH = ":".join(dict.fromkeys([os.path.dirname(sys.executable or "/usr/bin/"), *_SYSTEM_PATH]))

_NAMES = ("PATH", "HOME", "XDG_DATA_HOME", *(home[0] for home in HOMES), *PREFIX_VARIABLES, *CHOICE_VARIABLES)
_KEYS = tuple(map(os.fsencode, _NAMES))
_SHARED = ("/tmp", "/var/tmp", "/home/user", "/etc", "/run", "/opt")

_Found = tuple[tuple[str, ...], dict[str, str]]
_Values = tuple[bytes | None, ...]


def find_toolchains(hostile: tuple[str, ...]) -> _Found:
    """The host paths to show read-only, and the variables that make them work. Do not change either.

    `hostile` holds the real folders that a workload can write or a clone can fill. They are visible already.
    A path that passes through a link grants nothing more: it names a place within the others or the system.
    """
    # `os.environ.get` takes over a microsecond for each name, and the table behind it a twentieth of that.
    return _find(hostile, tuple(map(getattr(os.environ, "_data", os.environb).get, _KEYS)))


@lru_cache(maxsize=64)
def _find(hostile: tuple[str, ...], values: _Values) -> _Found:
    """Most workspaces have nothing to do with PATH, and those share one survey."""
    shared = _unaffected(values)
    if shared and not _meets(shared[0][0], hostile):
        return shared[0][1]
    variables = {name: os.fsdecode(value) for name, value in zip(_NAMES, values, strict=True) if value}
    met, found = _look(hostile, variables)
    if not _meets(met, hostile):
        shared[:] = [(met, found)]
    return found


@lru_cache(maxsize=4)
def _unaffected(values: _Values) -> list[tuple[set[str], _Found]]:
    """A slot for the survey that met no hostile folder."""
    return []


def _meets(paths: set[str], hostile: tuple[str, ...]) -> bool:
    folders = tuple(folder.rstrip("/") + "/" for folder in hostile)
    return any((path + "/").startswith(folders) for path in paths)


def _look(hostile: tuple[str, ...], host: dict[str, str]) -> tuple[set[str], _Found]:
    home = os.path.expanduser("~")
    data = host.get("XDG_DATA_HOME", f"{home}/.local/share")
    private = [home, data, f"{home}/.local/share", f"{home}/.config"]
    survey = Survey(hostile, [*_SHARED, *map(os.path.realpath, private)])
    path = list(dict.fromkeys(filter(None, f"{host.get('PATH', '')}:{PLAIN_PATH}".split(":"))))
    folders = [folder for folder in path if folder.startswith("/") and survey.resolve(folder)]
    variables = {"PATH": ":".join(path)} | {name: host[name] for name in CHOICE_VARIABLES if name in host}

    for name, default, program, parts in HOMES:
        named = host.get(name) or default.format(home=home, data=data)
        if named.startswith("/") and os.path.isdir(named) and (not program or which(program, path)):
            variables[name] = named
            if (real := survey.follow(named)) and (not program or which(program, folders)):
                survey.parts(named, real, parts)
    own = os.path.dirname(sys.executable or "")
    for folder in folders:
        if folder != own or own in host.get("PATH", "").split(":"):  # The back end shows its own Python.
            survey.path_folder(folder)
    for name in PREFIX_VARIABLES:
        if (named := host.get(name, "")).startswith("/") and os.path.isdir(f"{named}/bin"):
            variables[name] = named
            if survey.program_folder(f"{named}/bin") and (real := survey.resolve(named)):
                survey.installation(named, real)
    if any(within(folder, f"{home}/.local/bin") for folder in path):
        variables |= _user_packages(survey, f"{home}/.local")
    _settings(survey, folders)
    return survey.met, (survey.paths(), variables)


def _user_packages(survey: Survey, base: str) -> dict[str, str]:
    """What `pip install --user` left, which Python looks for under HOME unless it is told."""
    pythons = [f"lib/{name}" for name in names_in(f"{base}/lib") if name.startswith("python3")]
    if real := survey.resolve(base):
        survey.parts(base, real, " ".join(pythons))
    return {"PYTHONUSERBASE": base} if pythons else {}


def _settings(survey: Survey, folders: list[str]) -> None:
    names = names_in("/etc")
    for program, start, parts in SETTINGS:
        if found := which(program, folders):
            survey.program(found)  # The system's own link may lead to /opt.
            for folder in (f"/etc/{name}" for name in names if name.startswith(start)):
                if survey.resolve(folder) == folder:
                    survey.parts(folder, folder, parts)


def which(program: str, folders: list[str]) -> str | None:
    return next((path for folder in folders if os.access(path := f"{folder}/{program}", os.X_OK)), None)


def names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
