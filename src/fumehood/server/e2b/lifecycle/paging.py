"""A page's token names its last entry, so that what starts or ends meanwhile shifts nothing."""

from collections.abc import Callable, Iterable
from typing import Annotated, TypeVar

from fastapi import Query, Response

from fumehood.server.api.spelling import answer

T = TypeVar("T")
PAGE = 100
Limit = Annotated[int, Query(ge=1, le=1000)]
Token = Annotated[str | None, Query(alias="nextToken", pattern=r"^[0-9]{1,12}\.[0-9]{1,20}_[0-9a-f]{1,32}$")]


def page(
    entries: Iterable[tuple[float, str, T]],
    show: Callable[[T], object],
    limit: int,
    token: str | None,
    newest_first: bool = True,
) -> Response:
    """Each entry comes with its time and its id."""
    ordered = sorted(entries, key=lambda entry: entry[:2], reverse=newest_first)
    if token:
        when, id = token.split("_")
        last = float(when), id
        ordered = [each for each in ordered if (each[:2] < last if newest_first else each[:2] > last)]
    response = answer([show(entry) for _, _, entry in ordered[:limit]])
    if len(ordered) > limit:
        response.headers["X-Next-Token"] = "{!r}_{}".format(*ordered[limit - 1][:2])
    return response
