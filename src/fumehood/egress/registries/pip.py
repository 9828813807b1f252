"""The indexes of pip and of uv. Each keeps its own; one that has none follows the other."""

import configparser
import netrc
import os
import re
import tomllib
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from fumehood.egress.registries.defaults import pip_default
from fumehood.egress.registries.index import Index, Setup, basic, parse_index
from fumehood.egress.registries.machine import Machine
from fumehood.egress.rules import Target
from fumehood.errors import Unsupported


class _Choice(NamedTuple):
    main: list[Index] | None  # None if nothing is set; empty for a local folder.
    extra: list[Index]


def find(machine: Machine) -> Setup:
    settings = _pip_settings(machine)
    main = settings.get("index-url")
    pip = _Choice(
        _indexes(machine, main) if main else None, _indexes(machine, settings.get("extra-index-url"))
    )
    uv, explicit = _uv_choice(machine)
    pip, uv = (pip if any(pip) else uv), (uv if any(uv) else pip)
    default = pip_default(machine)
    usual = _indexes(machine, default[0]) if default else []
    if not usual and None in (pip.main, uv.main) and not (usual := pip.main or uv.main or []):
        raise Unsupported(
            'network.registries has "pip", but no index is configured, and there is no pip or uv outside the '
            "workspace to take the default from; set PIP_INDEX_URL"
        )
    pointers = {
        "PIP_INDEX_URL": usual if pip.main is None else pip.main,
        "PIP_EXTRA_INDEX_URL": pip.extra,
        "UV_DEFAULT_INDEX": usual if uv.main is None else uv.main,
        "UV_INDEX": uv.extra,
    }
    indexes = [*(index for listed in pointers.values() for index in listed), *explicit]
    setup = Setup(indexes, pointers, {"PIP_DISABLE_PIP_VERSION_CHECK": "1"})
    bundles = map(machine.variables.get, ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"))
    setup.certificates = machine.files(settings.get("cert"), *bundles)
    if default and default[1] and any(index.url == default[0] for index in indexes):
        setup.file_hosts = [Target(default[1], 443)]  # A lock file leads there without asking the index.
    return setup


def _indexes(machine: Machine, urls: str | None, login: str | None = None) -> list[Index]:
    found = filter(None, (parse_index("pip", url) for url in (urls or "").split()))
    return [replace(i, authorization=i.authorization or login or _netrc(machine, i)) for i in found]


def _netrc(machine: Machine, index: Index) -> str | None:
    """Only an entry for this very host: the `default` entry was not meant for an index."""
    if path := machine.file(machine.variables.get("NETRC", "~/.netrc")):
        with suppress(netrc.NetrcParseError, UnicodeError):
            if entry := netrc.netrc(path).hosts.get(index.target.host):
                return basic(entry[0], entry[2] or "")
    return None


def _pip_settings(machine: Machine) -> dict[str, str]:
    """In pip's order: later files win, `[install]` beats `[global]`, and variables beat both."""
    named = machine.variables.get("PIP_CONFIG_FILE", "")
    system = [*(f"{folder}/pip/pip.conf" for folder in machine.system_config), f"{machine.etc}/pip.conf"]
    user = [named] if machine.file(named) else ["~/.pip/pip.conf", f"{machine.user_config}/pip/pip.conf"]
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for path in [] if named == os.devnull else [*system, *user]:
        parser = configparser.RawConfigParser()
        try:
            parser.read_string(machine.read(path))
        except configparser.Error:
            raise Unsupported(f"network.registries: {path} is not a valid pip.conf; correct it") from None
        for name in filter(parser.has_section, sections):
            sections[name] |= {_key(key): value for key, value in parser.items(name) if value}
    variables = {_key(name[4:]): value for name, value in machine.variables.items() if name[:4] == "PIP_"}
    return sections["global"] | sections["install"] | variables


def _key(name: str) -> str:
    return name.lower().replace("_", "-").removeprefix("--")


def _uv_choice(machine: Machine) -> tuple[_Choice, list[Index]]:
    """Also the indexes that serve only the packages that a project pins to them."""
    main, extra, explicit = None, [], []
    for entry in _uv_entries(machine):
        prefix = "UV_INDEX_" + re.sub(r"\W", "_", entry.get("name", "")).upper()
        login = basic(*(machine.variables.get(f"{prefix}_{part}", "") for part in ("USERNAME", "PASSWORD")))
        found = _indexes(machine, entry["url"], login)
        if entry.get("explicit"):
            explicit += found
        elif not entry.get("default"):
            extra += found
        elif main is None:
            main = found
    return _Choice(main, extra), explicit


def _uv_entries(machine: Machine) -> list[dict[str, Any]]:
    """As `[[index]]` tables, the weightiest first."""
    variables, entries = machine.variables, []
    for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", "UV_EXTRA_INDEX_URL"):
        for word in variables.get(name, "").split():
            label, url = word.split("=", 1) if re.match(r"[\w.-]+=", word) else ("", word)
            entries.append(
                {"name": label, "url": url, "default": name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL")}
            )
    system = machine.files(*(f"{folder}/uv/uv.toml" for folder in (*machine.system_config, machine.etc)))
    paths = [f"{machine.user_config}/uv/uv.toml", *system[:1]]
    if variables.get("UV_NO_CONFIG", "").lower() in ("1", "true", "yes", "on"):
        paths = []
    for path in machine.files(variables.get("UV_CONFIG_FILE")) or paths:
        try:
            entries += _uv_file(tomllib.loads(machine.read(path)))
        except (ValueError, TypeError, KeyError, AttributeError):
            raise Unsupported(f"network.registries: {path} is not a valid uv.toml; correct it") from None
    return entries


def _uv_file(document: dict[str, Any]) -> list[dict[str, Any]]:
    entries = list(document.get("index", []))
    for table in (document.get("pip", {}), document):
        entries += [{"url": url} for url in table.get("extra-index-url", [])]
        entries += [{"url": table["index-url"], "default": True}] if "index-url" in table else []
    return [entry | {"url": entry["url"].strip(), "name": entry.get("name", "").strip()} for entry in entries]
