"""What the tenant has used, against its plan."""

import time
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from fastapi import Request, Response

from fumehood.policy import Rate, format_size
from fumehood.server.access import Visit, Visiting
from fumehood.server.dashboard import charts, pages
from fumehood.server.dashboard.charts import Chart, count
from fumehood.server.dashboard.logins import needs
from fumehood.server.quotas.books import STEPS, Step
from fumehood.server.quotas.plans import Plan

router = pages.router()
_LABELS = {"hour": "%H:00", "day": "%-d %b"}


def _dollars(amount: float) -> str:
    return f"${amount:.2g}" if 0 < amount < 0.01 else f"${amount:,.2f}".removesuffix(".00")


_ALLOWANCES: dict[str, tuple[str, Callable[[Any], str]]] = {
    "api_calls": ("API calls", count),
    "model_calls": ("Model calls", count),
    "sandboxes": ("Live sandboxes", count),
    "compute_minutes": ("Compute minutes", count),
    "storage": ("Storage", format_size),
    "budget": ("Model cost", _dollars),
}


class Gauge(NamedTuple):
    name: str
    used: str
    limit: str | None
    percent: float
    span: str

    @property
    def level(self) -> str:
        return "bad" if self.percent >= 100 else "warn" if self.percent >= 80 else ""


class History(NamedTuple):
    name: str
    caption: str
    chart: Chart


async def gauges(visit: Visit) -> list[Gauge]:
    return list(_gauges(await visit.server.quotas.usage(visit.account, points=1)))


def _gauges(report: dict[str, Any]) -> Iterator[Gauge]:
    for key, (name, spell) in _ALLOWANCES.items():
        used, limit, unit = (report["allowances"][key][each] for each in ("used", "limit", "unit"))
        percent = 0 if limit is None else min(round(100 * used / limit, 1), 100) if limit else 100
        span = (
            "this month"
            if "month" in unit
            else unit.replace("calls in", "in the last")
            if " in " in unit
            else "now"
        )
        yield Gauge(name, spell(used), None if limit is None else spell(limit), percent, span)


def _histories(report: dict[str, Any], month: list[dict[str, Any]], plan: Plan) -> Iterator[History]:
    by = report["by"]

    def each_step(name: str, rate: Rate | None, *fields: str) -> History:
        series = [(_label(point, by), sum(point[field] for field in fields)) for point in report["history"]]
        limit = rate.count * max(STEPS[by] / rate.seconds, 1) if rate else None
        caption = f"{count(sum(amount for _, amount in series))} in all"
        caption += f"; the quota allows {count(limit)} each {by}" if limit else ""
        return History(name, caption, charts.columns(series, limit))

    def so_far(name: str, field: str, limit: float | None, spell: Callable[[float], str]) -> History:
        series = list(
            zip((_label(p, "day") for p in month), accumulate(p[field] for p in month), strict=True)
        )
        caption = "added up over this month" + (f"; the quota is {spell(limit)}" if limit else "")
        return History(name, caption, charts.columns(series, limit, spell))

    yield each_step("Model calls", plan.model_calls, "model_calls")
    yield each_step("Tokens", None, "input_tokens", "output_tokens")
    yield each_step("API calls", plan.api_calls, "api_calls")
    yield each_step("Refused by a quota", None, "refusals")
    yield so_far("Compute minutes", "compute_minutes", plan.compute_minutes, count)
    yield so_far("Model cost", "cost", plan.budget, _dollars)


def _label(point: dict[str, Any], by: str) -> str:
    return time.strftime(_LABELS[by], time.gmtime(point["start"]))


@router.get("/usage")
@needs("usage")
async def usage(visit: Visiting, request: Request) -> Response:
    visit.whole_tenant()
    by: Step = "day" if request.query_params.get("by") == "day" else "hour"
    quotas, account = visit.server.quotas, visit.account
    report, month = await quotas.usage(account, by), await quotas.usage(account, "day", time.gmtime().tm_mday)
    histories = list(_histories(report, month["history"], quotas.plan(account.plan)))
    return await pages.page(visit, "usage", by=by, gauges=list(_gauges(report)), histories=histories)
