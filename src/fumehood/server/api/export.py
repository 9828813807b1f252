"""A tenant's records as a file, written a page at a time."""

import asyncio
import csv
import io
import json
import re
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from typing import Literal

from starlette.responses import StreamingResponse
from starlette.types import Send

from fumehood.errors import FumehoodError
from fumehood.escape import printable
from fumehood.server.access import Visit
from fumehood.server.problems import Problem
from fumehood.server.records import Search, Stored

Format = Literal["jsonl", "csv"]
TYPES = {"jsonl": "application/x-ndjson", "csv": "text/csv"}
COLUMNS = "id time kind event action effect rule reason user key task sandbox client user_agent what".split()  # noqa: SIM905
_PAGE = 200
_FORMULA = re.compile(r'(^|;)([ "]*+[-=+@\uff0d\uff1d\uff0b\uff20])')


class _File(StreamingResponse):
    async def stream_response(self, send: Send) -> None:
        with suppress(FumehoodError):  # It is left without its end, so the client sees that it was cut short.
            await super().stream_response(send)


def shown(stored: Stored) -> dict[str, object]:
    return {"id": stored.id, "kind": stored.kind, "record": stored.record}


async def export(visit: Visit, search: Search, format: Format) -> StreamingResponse:
    """The newest first. It is on record before anything leaves."""
    if not visit.key.may("export"):
        raise Problem(403, "this key cannot export")
    asked = {name: value for name, value in search._asdict().items() if value}
    visit.record("export", {"format": format, **asked})
    records, spell = visit.server.records, _csv if format == "csv" else _json_lines
    first = await records.search(visit.scope, search, _PAGE)  # While a failure can still be the answer.

    async def pages() -> AsyncIterator[str]:
        page = first
        if format == "csv":
            yield "\ufeff" + _table([[*COLUMNS, "rest"]])  # Without the mark, Excel guesses the encoding.
        while page:
            yield await asyncio.to_thread(spell, page)
            page = await records.search(visit.scope, search._replace(before=page[-1].id), _PAGE)

    name = time.strftime(f"records-%Y%m%dT%H%M%SZ.{format}", time.gmtime())
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return _File(pages(), headers=headers, media_type=TYPES[format])


def _json_lines(page: list[Stored]) -> str:
    return "".join(json.dumps(shown(stored), separators=(",", ":")) + "\n" for stored in page)


def _csv(page: list[Stored]) -> str:
    rows = []
    for stored in page:
        rest = stored.record | {"id": stored.id, "kind": stored.kind}
        rows.append([_cell(value) for value in (*[rest.pop(name, None) for name in COLUMNS], rest)])
    return _table(rows)


def _table(rows: Iterable[Iterable[str]]) -> str:
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue()


def _cell(value: object) -> str:
    """A spreadsheet computes what starts like a formula, and some split a line at a semicolon too."""
    if value is None:
        return ""
    text = printable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
    return _FORMULA.sub(r"\1'\2", text)
