"""Ready-made limits on an argument: `paths`, `urls` and `sql`.

What is judged here is read again by another program: the kernel, an HTTP client, a database. So whatever two
readers could take differently is refused. Each module's `check` raises ValueError with the reason.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fumehood.decision import Decision
from fumehood.escape import printable
from fumehood.gate.scopes import paths, urls
from fumehood.policy.actions import SqlScope, Tool

_Check = Callable[[str, Any, str], None]
_MOST_VALUES = 1000


def settle(layers: tuple[Tool, ...], args: Mapping[str, object]) -> dict[str, object]:
    """The arguments that hold paths, each as its real path. What has none is left for `objections`."""
    settled: dict[str, object] = {}
    for name in {name for layer in layers for name in layer.paths or ()}:
        if isinstance(value := args.get(name), str):
            settled[name] = paths.settled(value)
        elif isinstance(value, list | tuple) and len(value) <= _MOST_VALUES:
            settled[name] = [paths.settled(item) if isinstance(item, str) else item for item in value]
    return settled


def objections(name: str, tool: Tool, args: Mapping[str, object]) -> Iterator[Decision]:
    for kind, check in _CHECKS.items():
        for argument, scope in (getattr(tool, kind) or {}).items():
            rule = f"tools.{name}.{kind}"
            for error in _errors(args, argument, check, scope, f"{rule}.{argument}"):
                reason = printable(f"{argument}: {error}"[:1000])
                yield Decision.deny(rule, reason)
                if isinstance(error, paths.Barred | TypeError):  # A grant can lift the first, but not this.
                    yield Decision.deny(f"tools.{name}.arguments", reason)


def _errors(
    args: Mapping[str, object], argument: str, check: _Check, scope: object, key: str
) -> Iterator[Exception]:
    value = args.get(argument)
    texts: list[Any] = [] if value is None else list(value) if isinstance(value, list | tuple) else [value]
    if argument not in args:  # Its name may be misspelled in the policy, or its default out of scope.
        yield TypeError(f"it is missing, and {key} limits it; give it, or None if the tool does without")
    elif len(texts) > _MOST_VALUES or not all(isinstance(text, str) for text in texts):
        yield TypeError(f"it must be text, or a list of at most {_MOST_VALUES} texts")
    else:
        for text in texts:
            try:
                check(text, scope, key)
            except ValueError as error:
                yield error


def _check_sql(text: str, scope: SqlScope, key: str) -> None:
    from fumehood.gate.scopes import sql  # sqlglot is an extra, and slow to import.

    sql.check(text, scope, key)


_CHECKS: dict[str, _Check] = {
    "paths": paths.check,
    "urls": urls.check,
    "sql": _check_sql,
}
