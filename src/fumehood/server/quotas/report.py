"""What a tenant has used, for `GET /v1/usage` and the dashboard. Times are seconds since 1970."""

import time
from typing import Any

from sqlalchemy import Connection, func, select

from fumehood.server.quotas import allowances, books
from fumehood.server.quotas.allowances import Allowance
from fumehood.server.quotas.plans import Plan
from fumehood.server.store.scope import Scope
from fumehood.server.store.tables import IS_ALIVE, sandboxes

POINTS = {"hour": 24, "day": 30}


def read(
    connection: Connection, tenant: str, plan: Plan, calls: list[Allowance], by: books.Step, points: int
) -> dict[str, Any]:
    month = books.this_month(connection, tenant)
    live = select(func.count()).where(Scope(tenant).filter(sandboxes), IS_ALIVE)
    each = [
        *calls,
        allowances.of_sandboxes(connection.execute(live).scalar_one(), plan.sandboxes),
        allowances.of_time(month, plan.compute_minutes),
        allowances.of_storage(books.stored_bytes(connection, tenant), plan.storage),
        allowances.of_cost(month.cost, plan.budget),
    ]
    return {
        "allowances": {allowance.name: allowance.shown() for allowance in each},
        "month": _shown(books.month_of(time.time())[0], month),
        "by": by,
        "history": [_shown(*point) for point in books.history(connection, tenant, by, points).items()],
    }


def _shown(start: int, totals: books.Totals) -> dict[str, float]:
    shown = {"start": start, **totals._asdict(), "cost": max(round(totals.cost, 9), 0)}
    minutes = round(shown.pop("compute_seconds") / 60, 6)
    return shown | {"compute_minutes": minutes}
