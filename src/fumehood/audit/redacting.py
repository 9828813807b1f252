"""Apply `filters.audit` to a record. Under the default, most records need no scanner, and load none."""

from collections.abc import Callable
from typing import Any

from fumehood.errors import AuditError
from fumehood.policy.actions import Filter, Filters
from fumehood.scan.hints import could_hold_secret

_DEFAULT = Filters().audit


def redactor(filters: tuple[Filter, ...]) -> Callable[[Any], Any]:
    """From plain data to what may be recorded of it."""
    if filters == _DEFAULT:
        return lambda data: _redacted(filters, data) if could_hold_secret(_text(data)) else data
    _redacted(filters, "")  # So that a bad filter is reported before anything runs.
    return lambda data: _redacted(filters, data)


def _text(data: Any) -> str:
    return data if type(data) is str else repr(data)


def _redacted(filters: tuple[Filter, ...], data: Any) -> Any:
    from fumehood.scan.screen import Screen

    screened = Screen("audit", filters).apply(data)
    if failure := next((verdict for verdict in screened.verdicts if verdict.effect != "allow"), None):
        raise AuditError(f"{failure.rule}: {failure.reason}, so the record was not written")
    return screened.data
