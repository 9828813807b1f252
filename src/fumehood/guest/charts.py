"""Read the data back out of a matplotlib figure that has been drawn, in the shape of E2B's charts."""

from __future__ import annotations

import math
import re
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Chart = dict[str, Any]

_MOST_POINTS = 100_000
_CAPS = ("_", "|")  # The markers at the ends of error bars.
_UNIT = re.compile(r"\s\(([^()]+)\)\s*$|\[([^\[\]]+)\]\s*$")


def of(figure: Any) -> Chart | None:
    plots = [axes for axes in figure.axes if axes.get_visible() and not hasattr(axes, "_colorbar")]
    plots = [axes for axes in plots if axes.has_data()] or plots
    title = figure._suptitle and figure._suptitle.get_text()
    if len(plots) > 1:
        return {"type": "superchart", "title": title, "elements": [_chart(axes) for axes in plots]}
    return _chart(plots[0], title) if plots else None


def _chart(axes: Any, otherwise: str | None = None) -> Chart:
    title = next(filter(None, map(axes.get_title, ("center", "left", "right"))), otherwise)
    readers = (_pie, _boxes, _bars, _points) if axes.name == "rectilinear" else ()
    found = next(filter(None, (read(axes) for read in readers)), {"type": "unknown", "elements": []})
    return {"title": title, **found}


def _pie(axes: Any) -> Chart | None:
    wedges = [patch for patch in axes.patches if _is(patch, "Wedge")]
    legend = [text.get_text() for text in axes.get_legend().get_texts()] if axes.get_legend() else []
    elements = [
        {
            "label": wedge.get_label() or "".join(legend[at : at + 1]),
            "angle": round(abs(float(wedge.theta2 - wedge.theta1)), 4),
            "radius": float(wedge.r),
        }
        for at, wedge in enumerate(wedges)
    ]
    return {"type": "pie", "elements": elements} if elements else None


def _bars(axes: Any) -> Chart | None:
    groups = [group for group in axes.containers if _is(group, "BarContainer") and len(group)]
    if not groups:
        return None
    lies = groups[0].orientation == "horizontal"
    named, elements = _namer(axes.yaxis if lies else axes.xaxis), []
    for at, group in enumerate(groups):
        name = _label(group, _label(group[0], f"Group {at}"))  # A histogram's is on its first bar.
        for bar in group:
            if math.isfinite(value := float(bar.get_width() if lies else bar.get_height())):
                elements.append({"label": named(bar.get_center()[int(lies)]), "group": name, "value": value})
    return {"type": "bar", **_labels(axes, lies), "elements": elements}


def _boxes(axes: Any) -> Chart | None:
    """A box is known by the order of its lines: two whiskers, then the crossbars, then the outliers."""
    if any(len(line.get_xydata()) > 11 and _is_drawn(line) for line in axes.lines):
        return None
    for lies in (False, True):
        lines = [line.get_xydata()[:, :: -1 if lies else 1].tolist() for line in axes.lines]
        has_patches = any(_is(patch, "PathPatch") for patch in axes.patches)
        boxes = {}
        for at in range(len(lines) - 2):
            is_outlined = has_patches or (
                at and len(lines[at - 1]) > 4 and lines[at - 1][0] in lines[at - 1][4:]
            )
            if is_outlined and (box := _box(*lines[at : at + 7])):
                boxes[lines[at][0][0]] = box
        if boxes:
            named = _namer(axes.yaxis if lies else axes.xaxis)
            elements = [{"label": named(place), **box} for place, box in boxes.items()]
            return {"type": "box_and_whisker", **_labels(axes, lies), "elements": elements}
    return None


def _box(lower: list[Any], upper: list[Any], *rest: list[Any]) -> Chart | None:
    """Each line is a list of `[place, value]`."""
    if len(lower) != 2 or len(upper) != 2 or len({place for place, _ in lower + upper}) != 1:
        return None
    (place, first), (_, least), (_, third), (_, most) = lower + upper
    crossbars: list[float] = []
    outliers: list[float] = []
    for line in rest:
        if all(at == place for at, _ in line):
            if not any(least <= value <= most for _, value in line):
                outliers = [value for _, value in line]  # The last such, since a mean comes before them.
        elif len(line) == 2 and line[0][1] == line[1][1] and line[0][0] < place < line[1][0]:
            crossbars.append(line[0][1])
        else:
            break
    if not crossbars or not least <= first <= third <= most:
        return None
    median = crossbars[2 if len(crossbars) > 2 else 0]  # After the caps, if there are any.
    quartiles = {"first_quartile": first, "median": median, "third_quartile": third}
    return {"min": least, **quartiles, "max": most, "outliers": outliers}


def _points(axes: Any) -> Chart | None:
    """Where there are both lines and scattered points, it is of the kind that has more of them."""
    data = [line for line in axes.lines if line.get_transform() is axes.transData]  # Not `axhline`.
    data = [line for line in data if _is_drawn(line) or line.get_marker() not in _CAPS]
    lines = [(line, line.get_xydata()) for line in data if _is_drawn(line)]
    dots = [(line, line.get_xydata()) for line in data if not _is_drawn(line)]
    dots += [(each, each.get_offsets()) for each in axes.collections if _is(each, "PathCollection")]
    on_lines, on_dots = (sum(len(points) for _, points in series) for series in (lines, dots))
    if not 0 < max(on_lines, on_dots) <= _MOST_POINTS:
        return None
    kind, name, series = ("line", "Line", lines) if on_lines > on_dots else ("scatter", "Dataset", dots)
    chart: Chart = {"type": kind, **_labels(axes, False)}
    readers = []
    for letter, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        chart[f"{letter}_scale"], read = _scale(axis)
        chart[f"{letter}_ticks"] = [read(float(tick)) for tick in axis.get_majorticklocs()]
        chart[f"{letter}_tick_labels"] = [label.get_text() for label in _tick_labels(axis)]
        readers.append(read)
    read_x, read_y = readers
    chart["elements"] = [
        {
            "label": _label(artist, f"{name} {at}"),
            "points": [[read_x(x), read_y(y)] for x, y in points.tolist() if _is_finite(x) and _is_finite(y)],
        }
        for at, (artist, points) in enumerate(each for each in series if len(each[1]))
    ]
    return chart


def _scale(axis: Any) -> tuple[str, Callable[[float], float | str]]:
    """Its name, and what a position on it stands for."""
    converter = axis.get_converter() if hasattr(axis, "get_converter") else axis.converter
    if _is(converter, "StrCategoryConverter"):
        names = {place: name for name, place in axis.units._mapping.items()}
        return "categorical", lambda at: names.get(at, at)
    if frequency := getattr(axis, "freq", None):  # pandas counts its periods.
        period = sys.modules["pandas"].Period
        return "datetime", lambda at: period(ordinal=round(at), freq=frequency).start_time.isoformat()
    if any(_is(converter, name) for name in ("DateConverter", "_SwitchableDateConverter")):
        date = sys.modules["matplotlib.dates"].num2date
        return "datetime", lambda at: date(at).replace(tzinfo=None).isoformat()
    return axis.get_scale(), float


def _namer(axis: Any) -> Callable[[float], str]:
    """The nearest tick's label, where ticks were placed by name. Elsewhere, the position itself."""
    labels = [label.get_text() for label in _tick_labels(axis)]
    ticks = list(zip(axis.get_majorticklocs(), labels, strict=False))
    if ticks and any(_is(axis.get_major_locator(), kind) for kind in ("FixedLocator", "StrCategoryLocator")):
        return lambda at: str(min(ticks, key=lambda tick: abs(tick[0] - at))[1])
    read = _scale(axis)[1]
    return lambda at: value if isinstance(value := read(float(at)), str) else f"{value:.10g}"


def _tick_labels(axis: Any) -> list[Any]:
    """Those too that a shared axis hides."""
    return [tick.label1 for tick in axis._update_ticks() and axis.get_major_ticks()]


def _labels(axes: Any, swapped: bool) -> Chart:
    """For bars and boxes, x names them and y measures them, whichever way they lie."""
    found: Chart = {}
    for letter, label in zip("yx" if swapped else "xy", (axes.get_xlabel(), axes.get_ylabel()), strict=True):
        unit = _UNIT.search(label)
        found |= {f"{letter}_label": label or None, f"{letter}_unit": unit and (unit[1] or unit[2])}
    return found


def _label(artist: Any, otherwise: str) -> str:
    label = str(artist.get_label() or "_")
    return otherwise if label.startswith("_") else label


def _is_drawn(line: Any) -> bool:
    return line.get_linestyle() != "None"  # type: ignore[no-any-return]


def _is_finite(number: float | None) -> bool:
    return number is not None and math.isfinite(number)


def _is(thing: object, name: str) -> bool:
    return any(kind.__name__ == name for kind in type(thing).__mro__)
