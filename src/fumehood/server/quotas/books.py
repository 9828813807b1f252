"""A tenant's totals, by the hour and the calendar month in UTC. Each addition is atomic."""

import time
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection, Executable, Table, TextClause, bindparam, select, text

from fumehood.server.store.scope import Scope
from fumehood.server.store.usage import AMOUNTS, COUNTS, holdings, usage

Step = Literal["hour", "day"]
STEPS = {"hour": 3600, "day": 86400}

_MONTH = select(*(usage.c[name] for name in (*COUNTS, *AMOUNTS))).where(
    usage.c.tenant == bindparam("tenant"), usage.c.span == "month", usage.c.start == bindparam("start")
)


class Totals(NamedTuple):
    api_calls: int = 0
    refusals: int = 0
    model_calls: int = 0
    estimated_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    compute_seconds: float = 0.0


def month_of(moment: float) -> tuple[int, int]:
    """Its start, and the next one's."""
    day = datetime.fromtimestamp(moment, UTC)
    start = datetime(day.year, day.month, 1, tzinfo=UTC)
    return int(start.timestamp()), int((start + timedelta(32)).replace(day=1).timestamp())


def add(connection: Connection, tenant: str, moment: float, change: Totals) -> Totals:
    """Returns the month's totals, whose row stays locked."""
    row, statement = {"tenant": tenant, **change._asdict()}, _adding(usage)
    month = connection.execute(statement, row | {"span": "month", "start": month_of(moment)[0]}).one()
    connection.execute(statement, row | {"span": "hour", "start": int(moment // 3600 * 3600)}).one()
    return Totals(*month)


def this_month(connection: Connection, tenant: str) -> Totals:
    return Totals(
        *connection.execute(_MONTH, {"tenant": tenant, "start": month_of(time.time())[0]}).first() or ()
    )


def add_bytes(connection: Connection, tenant: str, change: int) -> int:
    return int(connection.execute(_adding(holdings), {"tenant": tenant, "bytes": change}).scalar_one())


def stored_bytes(connection: Connection, tenant: str) -> int:
    return connection.scalar(select(holdings.c.bytes).where(Scope(tenant).filter(holdings))) or 0


def history(connection: Connection, tenant: str, by: Step, points: int) -> dict[int, Totals]:
    """By the start of each hour or day, the oldest first, with none left out."""
    step = STEPS[by]
    first = (int(time.time()) // step - points + 1) * step
    found = dict.fromkeys(range(first, first + points * step, step), Totals())
    query: Executable = Scope(tenant).select(usage).where(usage.c.span == "hour", usage.c.start >= first)
    for row in connection.execute(query):
        if (start := row.start // step * step) in found:
            sums: list[Any] = [have + row._mapping[name] for name, have in found[start]._asdict().items()]
            found[start] = Totals(*sums)
    return found


@cache
def _adding(table: Table) -> TextClause:
    """Both databases spell it alike. SQLAlchemy would compile its own upsert afresh for every use."""
    keys = table.primary_key.columns.keys()
    sums = [column.name for column in table.c if column.name not in keys]
    return text(
        f"INSERT INTO {table.name} ({', '.join(keys + sums)}) VALUES (:{', :'.join(keys + sums)})"
        f" ON CONFLICT ({', '.join(keys)}) DO UPDATE SET"
        f" {', '.join(f'{name} = {table.name}.{name} + excluded.{name}' for name in sums)}"
        f" RETURNING {', '.join(sums)}"
    )
