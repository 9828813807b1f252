"""Readers for a tool's scopes: which paths, URLs and SQL one of its arguments may hold."""

import os
import re
from collections.abc import Mapping
from functools import lru_cache
from importlib.machinery import ExtensionFileLoader, PathFinder
from importlib.util import find_spec

from fumehood.policy import network, values
from fumehood.policy.actions import SqlScope
from fumehood.policy.mistakes import Mistake, shown
from fumehood.policy.sections import Rule

PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443}
STATEMENTS = ("select", "insert", "update", "delete", "create", "alter", "drop", "truncate", "explain")
DIALECTS = ("sqlite", "postgres", "mysql", "duckdb")


@values.list_of
def paths(value: object) -> str:
    """Links are followed now, so that one put in the folder's place later moves nothing."""
    entry = os.path.expanduser(values.grant(value))
    if not os.path.isabs(entry):
        raise Mistake(
            f"{shown(entry)} is relative, and a tool has no workspace for it to start at; "
            f'write it in full, like {shown(os.path.abspath(entry))}, or start it with "~/"'
        )
    return os.path.realpath(entry)


@values.list_of
def urls(value: object) -> str:
    url_rule(pattern := values.text(value))
    return pattern


@lru_cache(maxsize=1024)
def url_rule(pattern: str) -> tuple[str, Rule]:
    """The scheme, and the rest as a rule of the network. One for a whole site has no paths."""
    found = re.fullmatch(r"([A-Za-z]+)://([^/?#]+)(/[^?#]*)?", pattern)
    if not found or (scheme := found[1].lower()) not in PORTS:
        # It is not repeated, since a query often holds a token.
        raise Mistake(
            'expected a pattern like "https://api.example.com/v1/*", with no query, '
            f"whose scheme is one of {', '.join(PORTS)}"
        )
    host, ports = network.endpoint(found[2], ((PORTS[scheme], PORTS[scheme]),))
    if found[3] in (None, "/*"):
        return scheme, Rule(host, ports)
    return scheme, Rule(host, ports, paths=network.allow_rule({"host": "*", "paths": [found[3]]}).paths)


def sql(value: object) -> SqlScope:
    if not isinstance(value, Mapping):
        raise Mistake('expected a table like { dialect = "sqlite", statements = ["select"], tables = ["a"] }')
    readers = {
        "statements": values.list_of(_statement),
        "tables": values.list_of(_table),
        "functions": values.list_of(_function),
        "dialect": values.one_of(*DIALECTS),
    }
    scope = SqlScope(**values.table(value, readers))
    if not scope.dialect:
        raise Mistake(
            f"databases read the same text differently; set dialect to one of {', '.join(DIALECTS)}"
        )
    if scope.dialect == "duckdb" and any(table.endswith("*") for table in scope.tables):
        raise Mistake("DuckDB takes an unknown table for a file, so name each table", ("tables",))
    if not (package := find_spec("sqlglot")):
        raise Mistake("an SQL scope needs the package sqlglot; run: pip install 'fumehood[sql]'")
    parser = PathFinder.find_spec("sqlglot.parser", package.submodule_search_locations)
    if parser and isinstance(parser.loader, ExtensionFileLoader):
        raise Mistake(
            "the compiled sqlglot cannot be made to give up on a query; run: pip uninstall sqlglotc"
        )
    return scope


def _statement(value: object) -> str:
    return values.one_of(*STATEMENTS)(values.text(value).lower())


def _table(value: object) -> str:
    if not re.fullmatch(r'([^.*"`]+\.){0,2}([^.*"`]+|\*)', name := values.text(value)):
        raise Mistake(f'{shown(name)} is not a table; write it like "orders", "shop.orders" or "shop.*"')
    return name


def _function(value: object) -> str:
    if not re.fullmatch(r"(\w+\.)?\w+", name := values.text(value), re.ASCII):
        raise Mistake(f'{shown(name)} is not a function; write it like "soundex" or "shop.total"')
    return name.lower()
