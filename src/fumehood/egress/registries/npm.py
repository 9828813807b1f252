"""npm's registry, and those of its scopes."""

import base64
import os
import re
from dataclasses import replace

from fumehood.egress.registries.defaults import npm_default, npm_folders
from fumehood.egress.registries.index import Index, Setup, basic, parse_index
from fumehood.egress.registries.machine import Machine
from fumehood.errors import Unsupported

_PREFIX = "npm_config_"
_SWITCHES = {f"{_PREFIX}{name}": "false" for name in ("audit", "fund", "update_notifier")}
_REGISTRY = re.compile(r"(@[\w.~-]+:)?registry")
_LINE = re.compile(r"""^[ \t]*([^\s;#=]+)[ \t]*=[ \t]*(?:"(.*)"|'(.*)'|([^;#\n]*))""", re.M)


def find(machine: Machine) -> Setup:
    settings = _settings(machine)
    if not (registry := settings.get("registry") or npm_default(machine)):
        raise Unsupported(
            'network.registries has "npm", but no registry is configured, and there is no npm outside the '
            "workspace to take the default from; set NPM_CONFIG_REGISTRY"
        )
    setup = Setup(switches=_SWITCHES)
    for key, url in (settings | {"registry": registry}).items():
        if _REGISTRY.fullmatch(key) and (index := parse_index("npm", url)):
            index = replace(index, authorization=_login(settings, index) or index.authorization)
            setup.indexes.append(index)
            setup.pointers[_PREFIX + key] = [index]
    setup.certificates = machine.files(settings.get("cafile"), machine.variables.get("NODE_EXTRA_CA_CERTS"))
    return setup


def _settings(machine: Machine) -> dict[str, str]:
    """Variables beat the user's file, which beats the global one, which beats the one built in."""
    variables = {
        key if key.startswith(("//", "@")) else key.lower(): value
        for name, value in machine.variables.items()
        if name.lower().startswith(_PREFIX) and (key := name[len(_PREFIX) :])
    }
    built_in = next((_read(machine, f"{folder}/npmrc") for folder in npm_folders(machine)), {})
    user = _read(machine, next(iter(machine.files(variables.get("userconfig"))), "~/.npmrc"))
    known = built_in | user | variables
    node = next(iter(machine.programs("node")), "/usr/bin/node")
    prefix = known.get("prefix") or os.path.dirname(os.path.dirname(node))
    return built_in | _read(machine, known.get("globalconfig", f"{prefix}/etc/npmrc")) | user | variables


def _read(machine: Machine, path: str) -> dict[str, str]:
    def expand(text: str) -> str:
        return re.sub(r"\$\{(\w+)\??\}", lambda name: machine.variables.get(name[1], ""), text)

    top = re.split(r"(?m)^\s*\[", machine.read(path))[0]  # What follows a section's heading is no setting.
    return {expand(key): expand("".join(value).strip()) for key, *value in _LINE.findall(top)}


def _login(settings: dict[str, str], index: Index) -> str | None:
    """From the longest `//host/path/:` that leads to the registry."""
    place = f"//{index.authority}{index.path}"
    while place != "//":
        token, pair, user, password = (
            settings.get(f"{place}:{key}", "") for key in ("_authToken", "_auth", "username", "_password")
        )
        if not re.fullmatch(r"[ -~]*", token + pair):
            raise Unsupported(
                f"network.registries: npm's token for {index.url} is not plain text; correct it"
            )
        if token or pair:
            return f"Bearer {token}" if token else f"Basic {pair}"
        if user and password:
            try:
                return basic(user, base64.b64decode(password + "==").decode())
            except ValueError:
                raise Unsupported(
                    f"network.registries: npm's _password for {index.url} is not base64"
                ) from None
        place = re.sub(r"([^/]+|/)$", "", place, count=1)
    return None
