"""Does SQL keep to a scope's statements, tables and functions?"""

from functools import lru_cache

from fumehood.gate.scopes.sql_needs import Needs, folded, needs
from fumehood.gate.scopes.sql_text import statements
from fumehood.gate.scopes.sql_words import HARMLESS
from fumehood.policy.actions import SqlScope
from fumehood.policy.spelling import quoted

_LONGEST = 20_000
_MOST_STATEMENTS = 20
_CATALOGUES = ("information_schema", "performance_schema", "mysql", "sys", "dbstat")
_CATALOGUE_PREFIXES = ("pg_", "sqlite_", "pragma_")


def check(sql: str, scope: SqlScope, key: str) -> None:
    if len(sql) > _LONGEST:
        raise ValueError(f"it is longer than {_LONGEST} characters")
    for needed in _needs(sql, str(scope.dialect)):
        unlisted = {
            "statements": [kind for kind in needed.statements if kind not in scope.statements],
            "functions": [f for f in needed.functions if f not in HARMLESS and f not in scope.functions],
            "tables": [".".join(table) for table in needed.tables if not _is_listed(table, scope)],
        }
        for field, names in unlisted.items():
            if names:
                name, listed = quoted(names[0][:200]), ", ".join(getattr(scope, field))
                raise ValueError(
                    f"the {field[:-1]} {name} is not among [{listed:.300}]; "
                    f"to allow it, add it to {key}.{field}"
                )


@lru_cache(maxsize=64)
def _needs(sql: str, dialect: str) -> list[Needs]:
    """Kept, since a call is weighed more than once."""
    if "\0" in sql or sql.encode(errors="replace").decode() != sql:
        raise ValueError("it holds a NUL or a broken character")
    if not 0 < len(found := statements(sql, dialect)) <= _MOST_STATEMENTS:
        raise ValueError(f"it must hold from 1 to {_MOST_STATEMENTS} statements")
    return [needs(statement, dialect) for statement in found]


def _is_listed(table: tuple[str, ...], scope: SqlScope) -> bool:
    ignores_case = scope.dialect in ("sqlite", "duckdb")
    entries = {tuple((folded(entry) if ignores_case else entry).split(".")) for entry in scope.tables}
    is_catalogue = table[0].lower() in _CATALOGUES or table[-1].lower().startswith(_CATALOGUE_PREFIXES)
    is_in_wildcard = (*table[:-1], "*") in entries and not is_catalogue
    return table in entries or is_in_wildcard
