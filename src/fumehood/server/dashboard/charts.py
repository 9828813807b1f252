"""The geometry of a column chart, in hundredths of its size, so that it fits any screen. No I/O."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple


class Column(NamedTuple):
    label: str
    amount: str
    x: float
    height: float
    is_over: bool


class Chart(NamedTuple):
    columns: list[Column]
    width: float
    top: str
    """The amount at full height."""
    limit: float | None
    """The height of the quota, if it is within the chart."""


def count(amount: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M")):
        if amount >= size:
            return f"{amount / size:.3g}{suffix}"
    return f"{amount:,.0f}" if amount >= 100 else f"{round(amount, 1):g}"


def columns(
    series: Sequence[tuple[str, float]], limit: float | None = None, spell: Callable[[float], str] = count
) -> Chart:
    """A quota far above the use would flatten every column, so it is then left to the caption."""
    peak, step = max((amount for _, amount in series), default=0), 100 / max(len(series), 1)
    shown = limit if limit and not 0 < peak < limit / 20 else None
    top = _round_up(max(peak, (shown or 0) * 1.05) or 1)
    drawn = [
        Column(
            label,
            spell(amount),
            round(step * (place + 0.14), 2),
            round(max(100 * amount / top, 1.5), 2) if amount else 0,
            limit is not None and amount >= limit,
        )
        for place, (label, amount) in enumerate(series)
    ]
    return Chart(drawn, round(step * 0.72, 2), spell(top), shown and round(100 * shown / top, 2))


def _round_up(amount: float) -> float:
    unit = 10.0 ** math.floor(math.log10(amount))
    return next(unit * each for each in (1, 1.2, 1.5, 2, 3, 4, 5, 6, 8, 10) if unit * each >= amount)
