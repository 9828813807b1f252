"""Each tool's own default index, read as text from its installation."""

import glob
import mmap
import os
import re
import sys
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from fumehood.egress.registries.machine import Machine

_PIP_MODULE = "pip/_internal/models/index.py"
_PIP = re.compile(
    rb'^PyPI = PackageIndex\(\s*["\']([^"\']+)["\'],\s*file_storage_domain=["\']([^"\']+)', re.M
)
_UV_HELP = re.compile(rb"The default package index \(by default: <(https://[!-=?-~]+)>")
_NPM = re.compile(r"""(?:Definition|define)\('registry', \{\s*default: '([^']+)'""")
_NPM_MODULES = (
    "node_modules/@npmcli/config/lib/definitions/definitions.js",
    "../@npmcli/config/lib/definitions/definitions.js",  # Debian unbundles it.
    "lib/utils/config/definitions.js",
)


def pip_default(machine: Machine) -> tuple[str, str | None] | None:
    """The index's URL, and the host of its files if the tool knows that too."""
    return next(filter(None, map(_default_in, _copies_of_pip(machine))), None)


def _copies_of_pip(machine: Machine) -> Iterator[str]:
    prefixes = [sys.prefix, sys.base_prefix, *map(os.path.dirname, machine.path)]
    for prefix in dict.fromkeys(prefix for prefix in prefixes if prefix.startswith("/")):
        yield from machine.files(*_pips_under(prefix))
    yield from machine.programs("uv")


@lru_cache(maxsize=128)
def _pips_under(prefix: str) -> list[str]:
    places = (f"*-packages/{_PIP_MODULE}", "ensurepip/_bundled/pip-*.whl")
    return [path for place in places for path in glob.glob(f"{glob.escape(prefix)}/lib/python3*/{place}")]


@lru_cache(maxsize=32)
def _default_in(path: str) -> tuple[str, str | None] | None:
    with suppress(OSError, ValueError, KeyError, zipfile.BadZipFile), open(path, "rb") as file:
        if path.endswith((".py", ".whl")):
            source = zipfile.ZipFile(file).read(_PIP_MODULE) if path.endswith(".whl") else file.read()
            found = _PIP.search(source)
            return (f"{found[1].decode().rstrip('/')}/simple/", found[2].decode()) if found else None
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as program:
            return next(((url.decode(), None) for url in _UV_HELP.findall(program)), None)
    return None


def npm_folders(machine: Machine) -> list[str]:
    """Where npm is installed: its program is `bin/npm-cli.js` there."""
    return [os.path.dirname(os.path.dirname(path)) for path in machine.programs("npm")]


def npm_default(machine: Machine) -> str | None:
    paths = (f"{folder}/{module}" for folder in npm_folders(machine) for module in _NPM_MODULES)
    return next((found[1] for path in paths if (found := _NPM.search(machine.read(path)))), None)
