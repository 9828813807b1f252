"""The shape of E2B's charts, which is all that a sandbox's may have."""

from typing import Any

import msgspec

Value = float | str
"""A date or a category is text, and so is a number that a filter has redacted."""


class _Chart(msgspec.Struct, tag_field="type"):
    title: str | None


class _Plane(_Chart):
    x_label: str | None
    y_label: str | None
    x_unit: str | None
    y_unit: str | None


class _Series(msgspec.Struct):
    label: str
    points: list[tuple[Value, Value]]


class _Line(_Plane, tag="line"):
    x_scale: str
    y_scale: str
    x_ticks: list[Value]
    y_ticks: list[Value]
    x_tick_labels: list[str]
    y_tick_labels: list[str]
    elements: list[_Series]


class _Scatter(_Line, tag="scatter"):
    pass


class _Bar(msgspec.Struct):
    label: str
    group: str
    value: Value


class _Bars(_Plane, tag="bar"):
    elements: list[_Bar]


class _Slice(msgspec.Struct):
    label: str
    angle: Value
    radius: Value


class _Pie(_Chart, tag="pie"):
    elements: list[_Slice]


class _Box(msgspec.Struct):
    label: str
    min: Value
    first_quartile: Value
    median: Value
    third_quartile: Value
    max: Value
    outliers: list[Value]


class _Boxes(_Plane, tag="box_and_whisker"):
    elements: list[_Box]


class _Unknown(_Chart, tag="unknown"):
    elements: list[None]


_Single = _Line | _Scatter | _Bars | _Pie | _Boxes | _Unknown


class _Several(_Chart, tag="superchart"):
    elements: list[_Single]


def checked(chart: object) -> Any:
    """None, unless it is a chart."""
    try:
        return msgspec.to_builtins(msgspec.convert(chart, _Single | _Several))
    except (msgspec.ValidationError, ValueError, OverflowError):
        return None
