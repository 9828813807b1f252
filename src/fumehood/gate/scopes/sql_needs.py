"""What one SQL statement needs leave for: kinds of statement, tables and functions.

sqlglot is lenient, and takes a keyword that it does not expect for a name. So its tree is checked against the
words of the text, and calls are found in the text alone.
"""

import logging
import re
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

from sqlglot import Dialect, exp

from fumehood.gate.scopes.sql_text import Statement, Token

_MOST_STEPS = 30_000
_OPTION = r"(?:analy[sz]e|verbose|costs|buffers|timing|summary|format|json|text|true|false|on|off)\b"
_EXPLAIN = re.compile(rf" *explain\b *(?:query +plan\b|\((?:{_OPTION}|[ ,])+\)|(?:{_OPTION}|[ =])*)", re.I)
_KINDS: dict[type, str] = {
    exp.Select: "select",
    exp.Returning: "select",
    exp.Insert: "insert",
    exp.Update: "update",
    exp.Lock: "update",
    exp.Delete: "delete",
    exp.Create: "create",
    exp.Alter: "alter",
    exp.Drop: "drop",
    exp.TruncateTable: "truncate",
}
_ALTERATIONS = (
    exp.ColumnDef,
    exp.AlterColumn,
    exp.RenameColumn,
    exp.AlterRename,
    exp.AddConstraint,
    exp.Drop,
)
_NEVER = (
    exp.Command,
    exp.Into,
    exp.Merge,
    exp.Copy,
    exp.Describe,
    exp.Summarize,
    exp.Pivot,
    exp.NextValueFor,
)
_STARTS = {"(", "with", "values", "from", *_KINDS.values()}
_BEFORE_TABLE = ("create", "alter", "drop", "truncate", "temp", "temporary", "replace")

# sqlglot logs the text that it cannot parse, which is hostile and would reach the terminal.
_parsing = ContextVar("parsing", default=False)
logging.getLogger("sqlglot").addFilter(lambda _: not _parsing.get())


class Needs(NamedTuple):
    statements: list[str]
    tables: list[tuple[str, ...]]
    functions: list[str]


def needs(statement: Statement, dialect: str) -> Needs:
    """Raises ValueError for what no scope can allow."""
    text, tokens = statement
    if explain := _EXPLAIN.match(text):
        text = " " * explain.end() + text[explain.end() :]
        tokens = [token for token in tokens if token.start >= explain.end()]
    if not tokens or tokens[0].text not in _STARTS:
        raise _never((tokens or statement.tokens)[0].text)
    nodes = list(_parsed(text, dialect).walk())
    _refuse_misread(nodes, tokens, dialect)
    kinds = ["explain"] * bool(explain) + [kind for node in nodes for kind in _kinds(node)]
    tables = [node for node in nodes if isinstance(node, exp.Table) and _is_stored(node, dialect)]
    functions = [*_calls(nodes, tokens), *(_fields(nodes, tokens) if dialect == "postgres" else ())]
    return Needs(kinds, [tuple(_name(part, dialect) for part in table.parts) for table in tables], functions)


def folded(name: str) -> str:
    """Databases fold only ASCII."""
    return name.encode().lower().decode()


def _name(identifier: Any, dialect: str) -> str:
    is_exact = dialect == "mysql" or (dialect == "postgres" and identifier.args.get("quoted"))
    return str(identifier.name) if is_exact else folded(identifier.name)


def _never(what: str) -> ValueError:
    return ValueError(f"no SQL scope can allow {what.upper():.40}")


@cache
def _bounded(parser: type) -> type:
    """The parser backtracks, for ever on two dozen nested brackets. It catches its own limit's error."""

    class Bounded(parser):  # type: ignore[misc]
        steps = 0

        def _advance(self, times: int = 1) -> None:
            self.steps += 1
            if self.steps > _MOST_STEPS:
                raise OverflowError
            super()._advance(times)

    return Bounded


def _parsed(text: str, dialect: str) -> Any:
    reader, quiet = Dialect.get_or_raise(dialect), _parsing.set(True)
    try:
        (tree,) = _bounded(reader.parser_class)(dialect=reader).parse(reader.tokenize(text), text)
    except Exception as error:  # Odd text makes the parser raise nearly anything.
        first: dict[str, str] = next(iter(getattr(error, "errors", ())), {})
        is_spent = isinstance(error, RecursionError | OverflowError)
        cause = "it is too intricate" if is_spent else first.get("description")
        near = f", near {first['highlight']!r:.40}" if first.get("highlight") else ""
        raise ValueError(
            f"it cannot be parsed as {dialect}: {cause or 'it is malformed':.100}{near}"
        ) from None
    finally:
        _parsing.reset(quiet)
    if not isinstance(tree, (*_KINDS, exp.Query, exp.Values)):
        raise _never("this form of " + text.split()[0])
    return tree


def _refuse_misread(nodes: list[Any], tokens: list[Token], dialect: str) -> None:
    for first, second in pairwise(token.text for token in tokens):
        if second == "table" and first not in _BEFORE_TABLE:
            raise _never("table as a query")
        if first == "(" and dialect == "duckdb" and second in ("describe", "desc", "show", "summarize"):
            raise _never(second)
        if first == "begin" and second.upper() in ("SHOW", "FETCH", "EXECUTE", "RENAME", "CALL", "EXPLAIN"):
            raise _never(f"begin {second}")  # sqlglot would take the rest for a string.
    if sum(token.text == "select" for token in tokens) > sum(isinstance(node, exp.Select) for node in nodes):
        raise ValueError("a SELECT in it was not understood")


def _kinds(node: Any) -> Iterator[str]:
    said = node.args.get
    if isinstance(node, _NEVER):
        raise _never("this form of statement" if isinstance(node, exp.Command) else node.key)
    if isinstance(node, exp.Property) and not isinstance(node, exp.TemporaryProperty):
        raise _never("a table's options")
    if isinstance(node, exp.In) and said("field") and not said("field").is_number:
        raise ValueError("IN without brackets may read a table; write IN (SELECT ...)")
    if said("cascade") or (isinstance(node, exp.TruncateTable) and said("option")):
        raise _never("cascade")
    if isinstance(node, exp.Create | exp.Alter | exp.Drop):
        _refuse_other_objects(node)
    if isinstance(node, exp.Create) and said("replace"):
        yield "drop"
    if str(said("alternative")).lower() == "replace":
        yield "delete"
    if isinstance(node, exp.OnConflict) and said("expressions"):
        yield "update"
    if isinstance(node, exp.Values) and not node.parent:
        yield "select"
    if kind := _KINDS.get(type(node)):
        yield "alter" if isinstance(node.parent, exp.Alter) else kind


def _refuse_other_objects(node: Any) -> None:
    kind = str(node.args.get("kind")).upper()
    others = {exp.Create: ("VIEW", "INDEX"), exp.Drop: ("VIEW", "COLUMN", "CONSTRAINT")}.get(type(node), ())
    if kind not in ("TABLE", *others):
        raise _never(f"{node.key} {kind}")
    if not all(isinstance(action, _ALTERATIONS) for action in node.args.get("actions") or ()):
        raise _never("this form of alter")


def _is_stored(table: Any, dialect: str) -> bool:
    """Whether it names a table, as opposed to a function, an alias or a query of a WITH."""
    if isinstance(table.this, exp.Func) or isinstance(table.parent, exp.Lock):
        return False
    if not table.parts or not all(isinstance(part, exp.Identifier) for part in table.parts):
        raise ValueError("the name of a table in it was not understood")
    if table.arg_key == "indexed":
        return False
    return len(table.parts) > 1 or _name(table.this, dialect) not in _queries_in_sight(table, dialect)


def _queries_in_sight(table: Any, dialect: str) -> Iterator[str]:
    """Only those that every dialect puts before a table of the same name."""
    path = [table]
    while parent := (node := path[-1]).parent:
        is_written = type(parent) in _KINDS and not isinstance(parent, exp.Select | exp.Returning)
        if is_written and node.arg_key not in ("from_", "using") and exp.Select not in map(type, path):
            return
        if isinstance(parent, exp.With) and isinstance(node, exp.CTE):
            is_union = isinstance(path[-2], exp.Union) and not path[-2].args.get("by_name")
            is_step = is_union and path[-3].arg_key == "expression"
            seen = parent.expressions[: (node.index or 0) + bool(parent.recursive and is_step)]
        else:
            seen = [] if isinstance(node, exp.With) else getattr(parent.args.get("with_"), "expressions", [])
        yield from (_name(query.args["alias"].this, dialect) for query in seen)
        path.append(parent)


def _calls(nodes: list[Any], tokens: list[Token]) -> Iterator[str]:
    """Each name before a bracket, unless the bracket lists the columns of a table or an alias."""
    owners: list[Any] = [node for node in nodes if isinstance(node, exp.TableAlias) and node.columns]
    tables = (node.this for node in nodes if isinstance(node, exp.Schema) and node.this)
    owners += [table.args.get("alias") or table for table in tables]
    owners += [node.args.get("table") for node in nodes if isinstance(node, exp.Index)]
    names = (getattr(owner, "this", None) for owner in owners)
    listing = {name.meta.get("start") for name in names if isinstance(name, exp.Identifier)}
    for index, (token, following) in enumerate(pairwise(tokens)):
        if (
            following.text == "("
            and token.kind in ("word", "quoted", "string")
            and token.start not in listing
        ):
            is_qualified = index > 1 and tokens[index - 1].text == "."
            yield f"{tokens[index - 2].text}.{token.text}" if is_qualified else token.text


def _fields(nodes: list[Any], tokens: list[Token]) -> Iterator[str]:
    """PostgreSQL reads `x.f` as `f(x)`. That reaches any function where x is a value, not a table's row."""
    columns: dict[str, set[str]] = {}
    for node in nodes:
        is_source = isinstance(node, exp.Table | exp.Lateral) and isinstance(node.this, exp.Func | exp.Dot)
        if is_source or (isinstance(node, exp.Unnest) and not isinstance(node.parent, exp.Lateral)):
            if not (alias := node.args.get("alias") or (is_source and node.this.args.get("alias"))):
                raise ValueError("a function in FROM needs an alias; write it like AS t(x)")
            declared = {_name(column, "postgres") for column in alias.columns}
            columns[folded(alias.name)] = declared & columns.get(folded(alias.name), declared)
        if isinstance(node, exp.Table) and node.args.get("rows_from"):
            raise _never("rows from")
    for value, dot, field in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if dot.text == "." and value.kind not in ("word", "quoted") and field.text != "*":
            yield field.text
    for node in nodes:
        if isinstance(node, exp.Column) and folded(node.table) in columns and not node.is_star:
            yield from {_name(node.this, "postgres")} - columns[folded(node.table)] - {"value"}
