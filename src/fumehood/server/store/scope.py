"""Whose rows a piece of work may touch. Its statements carry the filter, and PostgreSQL checks it again."""

from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Delete, Select, Table, Update, and_, true


class Scope(NamedTuple):
    tenant: str
    task: str | None = None

    def covers(self, tenant: str, task: str | None) -> bool:
        return self == EVERYONE or (self.tenant == tenant and self.task in (None, task))

    def filter(self, table: Table) -> ColumnElement[bool]:
        if self == EVERYONE:
            return true()
        ours = table.c.tenant == self.tenant
        return and_(ours, table.c.task == self.task) if self.task and "task" in table.c else ours

    def select(self, table: Table) -> Select[Any]:
        return table.select().where(self.filter(table))

    def update(self, table: Table) -> Update:
        return table.update().where(self.filter(table))

    def delete(self, table: Table) -> Delete:
        return table.delete().where(self.filter(table))


EVERYONE = Scope("*")
"""For the operator and the server's own upkeep. No tenant can have this name."""


def presenting(digest: str) -> Scope:
    """Before anyone is known: the row of this key, and its tenant's."""
    return Scope(f"?{digest}")
