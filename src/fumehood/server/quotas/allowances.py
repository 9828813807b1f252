"""An allowance as a tenant is told of it: in a report, in headers, and in a refusal."""

import time
from math import ceil
from typing import NamedTuple

from fumehood.policy import Rate, format_duration, format_size
from fumehood.server.problems import Problem
from fumehood.server.quotas import books
from fumehood.server.quotas.rates import Count

_SOON = {"requests_in_flight": 1, "sandboxes": 5, "storage": 60}
"""Seconds to suggest, where only the tenant can make room."""


class Allowance(NamedTuple):
    name: str
    """Its key in a plan."""
    used: float
    limit: float | None
    unit: str
    resets: float | None = None
    """When time alone next makes room, in seconds since 1970."""

    @property
    def remaining(self) -> float | None:
        return None if self.limit is None else round(max(self.limit - self.used, 0), 9)

    @property
    def is_spent(self) -> bool:
        return self.remaining == 0

    def shown(self) -> dict[str, object]:
        return self._asdict() | {"remaining": self.remaining}

    def headers(self) -> dict[str, str]:
        if self.limit is None:
            return {}
        figures = {"Limit": self.limit, "Remaining": self.remaining, "Reset": self._wait()}
        return {f"X-RateLimit-{name}": f"{figure:.15g}" for name, figure in figures.items()}

    def reason(self, plan: str) -> str:
        used, limit = (
            format_size(int(figure)) if self.name == "storage" else f"{round(figure, 6):.15g}"
            for figure in (self.used, self.limit or 0)
        )
        unit = "of storage" if self.name == "storage" else self.unit
        return f"{used} of {limit} {unit} are in use; the operator can raise plans.{plan}.{self.name}"

    def refusal(self, plan: str) -> Problem:
        wait, rule = max(self._wait(), 1), f"quotas.{self.name}"
        return Problem(
            429,
            f"denied by {rule}: {self.reason(plan)}",
            self.headers() | {"Retry-After": str(wait)},
            rule=rule,
            limit=self.limit,
            used=self.used,
            remaining=self.remaining,
            retry_after=wait,
        )

    def _wait(self) -> int:
        return max(ceil(self.resets - time.time()), 0) if self.resets else _SOON.get(self.name, 0)


def of_calls(name: str, rate: Rate | None, count: Count | None) -> Allowance:
    """Calls with no limit are not counted in a window."""
    if not (rate and count):
        return Allowance(name, 0, None, "calls")
    resets = time.time() + count.wait if count.used else None
    return Allowance(name, count.used, rate.count, f"calls in {format_duration(rate.seconds)}", resets)


def of_time(month: books.Totals, limit: float | None) -> Allowance:
    minutes = round(month.compute_seconds / 60, 6)
    return Allowance("compute_minutes", minutes, limit, "compute minutes this month", _months_end())


def of_cost(cost: float, limit: float | None) -> Allowance:
    return Allowance("budget", max(round(cost, 9), 0), limit, "dollars this month", _months_end())


def of_sandboxes(live: int, limit: int | None) -> Allowance:
    return Allowance("sandboxes", live, limit, "live sandboxes")


def of_storage(stored: int, limit: int | None) -> Allowance:
    return Allowance("storage", stored, limit, "bytes")


def _months_end() -> int:
    return books.month_of(time.time())[1]
