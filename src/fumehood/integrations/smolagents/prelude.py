"""`final_answer`, inside the sandbox. This text is run there, with the standard library alone."""

import builtins
import datetime
import decimal
import numbers
import os
from typing import Any

_SCALARS = (str, bytes, bytearray, numbers.Number, decimal.Decimal)
_TIMES = (datetime.date, datetime.time, datetime.timedelta)
_answers: list[Any] = []


class FinalAnswer(BaseException):
    """Not an `Exception`, so that it ends the step from inside the model's own `try`."""


def final_answer(*placed: Any, **named: Any) -> None:
    given = [*placed, *named.values()]
    is_picture = len(given) == 1 and any(hasattr(given[0], way) for way in ("savefig", "_repr_png_"))
    _answers[:] = given if is_picture else [_plain([placed, named])]
    raise FinalAnswer


def _plain(value: Any) -> Any:
    """A cell's value would become its `repr`, which loses most of a table and does not say so."""
    if value is None or isinstance(value, _SCALARS + _TIMES):
        return value
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    for kind in (list, tuple, set, frozenset):
        if isinstance(value, kind):
            return kind(map(_plain, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    raise TypeError(
        f"final_answer takes plain data or one image, and a {type(value).__name__} is neither; "
        "convert it to text, lists or dicts"
    )


def install() -> None:
    vars(builtins).update(final_answer=final_answer, __final_answers__=_answers)
