"""A cell's exception as `[name, message, traceback]`, whatever its own methods do."""

from __future__ import annotations

import linecache
import os
import traceback

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

LONGEST_TEXT = 1 << 15
_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__)) + "/"


def describe(error: BaseException) -> list[str]:
    """The traceback starts at the cell's own first line, and shows none of ours."""
    frames = error.__traceback__
    while frames and not frames.tb_frame.f_code.co_filename.startswith("<cell "):
        frames = frames.tb_next
    name = type(error).__name__[:200]
    try:
        if isinstance(error, SyntaxError) and not error.text and error.filename and error.lineno:
            error.text = linecache.getline(error.filename, error.lineno) or None  # A tree has no lines.
        report = traceback.TracebackException(type(error), error, frames)
        _hide_our_frames(report)
        text = "".join(report.format())
    except BaseException:
        text = f"{name}\n"
    try:
        message = str(error)
    except BaseException:
        message = "<its message cannot be printed>"
    return [name, _shorten(message), _shorten(text)]


def _hide_our_frames(report: traceback.TracebackException) -> None:
    reports: list[Any] = [report]
    for each in reports:
        each.stack[:] = [frame for frame in each.stack if not frame.filename.startswith(_OUR_FOLDER)]
        reports += filter(None, (each.__cause__, each.__context__, *(each.exceptions or ())))


def _shorten(text: str) -> str:
    half = LONGEST_TEXT // 2
    return text if len(text) <= LONGEST_TEXT else f"{text[:half]}\n...\n{text[-half:]}"
