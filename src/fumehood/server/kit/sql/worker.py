"""The process that runs one tenant's statements, each on a connection of its own.

A database's library holds a whole row in memory, however large, and SQLite cannot be interrupted within one
function. So neither is trusted with a statement inside the server: here, memory and time have hard limits.

It is run as a script, and imports nothing of ours. Messages are lines of JSON. To a job it answers with
`result`, `refusal` or `outage`, and a write's `size` as it ended. Before that it may ask `{"room": BYTES}`,
and goes on only if told `true`.
"""

import json
import math
import os
import resource
import signal
import sqlite3
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from typing import Any

MOST_ROWS, MOST_BYTES = 1000, 1 << 20
_MEMORY, _GROWTH, _GRACE = 256 << 20, 256 << 20, 10
_TOO_LARGE = "it needs more memory than a statement may have; ask for less at once"
_PRAGMAS = ("table_info", "table_xinfo", "table_list", "index_list", "index_info", "foreign_key_list")
_NEVER = (
    sqlite3.SQLITE_ATTACH,
    sqlite3.SQLITE_TRANSACTION,
    sqlite3.SQLITE_SAVEPOINT,
    sqlite3.SQLITE_CREATE_VTABLE,
)
_UNSAFE = ("load_extension", "fts3_tokenizer", "sqlite_dbpage")
_BOOL, _BIGINT, _SMALLINT, _INTEGER, _REAL, _DOUBLE = 16, 20, 21, 23, 700, 701
_SIZE = "SELECT greatest(pg_database_size(current_database()) - pg_database_size('template0'), 0)"


class Refusal(Exception):
    """The statement's fault, and its author may be told."""


class Outage(Exception):
    """Only the operator may be told."""


def tell(message: object) -> None:
    print(json.dumps(message), flush=True)


def ask_for(size: int) -> None:
    tell({"room": size})
    if sys.stdin.readline() != "true\n":
        raise Refusal("there is no room")


def plain(value: object) -> object:
    if isinstance(value, bytes):
        return f"\\x{value.hex()}"
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def gather(rows: Iterable[Sequence[object]], to_the_end: bool) -> dict[str, object]:
    """A write that returns rows must run to its end, though not all are shown."""
    kept: list[object] = []
    room, is_cut = MOST_BYTES, False
    for row in rows:
        if not is_cut:
            room -= len(json.dumps(shown := [plain(value) for value in row]))
            if not (is_cut := room < 0 or len(kept) == MOST_ROWS):
                kept.append(shown)
        if is_cut and not to_the_end:
            break
    return {"rows": kept, "truncated": is_cut}


def authorize(action: int, first: str | None, second: str | None, *_: object) -> int:
    is_denied = action in _NEVER or (action == sqlite3.SQLITE_PRAGMA and first not in _PRAGMAS)
    return sqlite3.SQLITE_DENY if is_denied or first in _UNSAFE or second in _UNSAFE else sqlite3.SQLITE_OK


def on_sqlite(job: dict[str, Any], answer: dict[str, object]) -> None:
    def pragma(text: str) -> Any:
        return (connection.execute(f"PRAGMA {text}").fetchone() or [None])[0]

    deadline = time.monotonic() + job["seconds"]
    try:
        with closing(sqlite3.connect(job["file"], isolation_level=None)) as connection:
            if not pragma("page_count"):
                pragma("auto_vacuum = FULL")  # What is deleted is given back at once.
            page = pragma("page_size")
            pragma(f"max_page_count = {pragma('page_count') + _GROWTH // page}")
            for setting in ("temp_store = MEMORY", "foreign_keys = ON", f"query_only = {not job['writes']}"):
                pragma(setting)
            connection.execute("BEGIN")
            connection.set_authorizer(authorize)
            connection.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
            connection.text_factory = lambda data: data.decode(errors="replace")
            named = {str(number): value for number, value in enumerate(job["parameters"], 1)}
            cursor = connection.execute(job["statement"], named)
            result = {"columns": [each[0] for each in cursor.description or ()]} | gather(
                cursor, job["writes"]
            )
            connection.set_authorizer(None)
            connection.set_progress_handler(None, 0)
            if job["writes"]:
                result["changed"] = connection.execute("SELECT changes()").fetchone()[0]
                ask_for((pragma("page_count") - pragma("freelist_count")) * page)
                connection.execute("COMMIT")
                answer["size"] = os.path.getsize(job["file"])
            answer["result"] = result
    except UnicodeDecodeError as error:  # SQLite's complaint quotes a value that is not UTF-8.
        raise Refusal(error.object[:500].decode(errors="replace")) from None
    except sqlite3.Error as error:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith(("SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_BUSY", "SQLITE_CORRUPT")):
            raise Outage(error) from None
        clearer = {
            "SQLITE_INTERRUPT": f"it took more than {job['seconds']:g} seconds",
            "SQLITE_FULL": f"one statement can add at most {_GROWTH >> 20} MB",
            "SQLITE_READONLY": "sql_query only reads; use sql_execute",
        }
        raise Refusal(clearer.get(name, error)) from None


class Postgres:
    """Through libpq itself, which can send exactly one statement and take its rows one at a time."""

    def __init__(self, job: dict[str, Any]) -> None:
        from psycopg import pq

        self._pq, self._job, self._link = pq, job, pq.PGconn.connect(job["login"].encode())
        self._columns: list[str] = []
        self._changed = 0
        self.close = self._link.finish
        if self._link.status != pq.ConnStatus.OK:
            raise Outage(self._link.get_error_message())

    def take_turn(self) -> None:
        """A statement whose caller hung up can run on until its deadline, though its worker is gone."""
        self._do(f"SELECT 0 FROM pg_advisory_lock({self._job['turn']})")

    def read(self) -> dict[str, object]:
        self._do("BEGIN READ ONLY")  # And it is never committed.
        return self._run()

    def write(self, answer: dict[str, object]) -> dict[str, object]:
        """What only frees space needs no room, and evaluates nothing that could take some."""
        is_counted, verb = not self._job["shared"], self._job["verb"]
        before = self._do(_SIZE) if is_counted else 0
        try:
            if verb in ("drop", "truncate", "vacuum"):
                return self._run()
            if is_counted:
                ask_for(before)
            self._do("BEGIN")
            result = self._run()
            self._do("RESET ROLE; RESET ALL")  # It may have called set_config.
            if is_counted:
                ask_for(self._do(_SIZE))
            self._do("COMMIT")
            return result
        except Refusal:
            with suppress(Refusal):
                self._do("ROLLBACK")
                if is_counted and self._do(_SIZE) > before:
                    self._do("VACUUM (TRUNCATE)")  # Rows that were rolled back still lie on the disk.
            raise
        finally:
            with suppress(Refusal, Outage):
                answer |= {"size": self._do(_SIZE)} if is_counted else {}

    def _run(self) -> dict[str, object]:
        given = self._job["parameters"]
        values = [None if value is None else str(value).encode() for value in given]
        self._link.send_query_params(self._job["statement"].encode(), values, list(map(type_of, given)))
        self._link.set_single_row_mode()
        found = gather(self._rows(), self._job["writes"])
        return (
            {"columns": self._columns} | found | ({"changed": self._changed} if self._job["writes"] else {})
        )

    def _rows(self) -> Iterator[list[object]]:
        while result := self._link.get_result():
            self._check(result)
            fields = range(result.nfields)
            self._columns = self._columns or [
                (result.fname(n) or b"").decode(errors="replace") for n in fields
            ]
            if result.ntuples:
                yield [value_of(result.get_value(0, n), result.ftype(n)) for n in fields]
            elif not (result.command_status or b"").startswith(b"SELECT"):
                self._changed = result.command_tuples or 0

    def _do(self, statement: str) -> int:
        self._check(result := self._link.exec_(statement.encode()))
        return int(result.get_value(0, 0) or 0) if result.ntuples else 0

    def _check(self, result: Any) -> None:
        if result.status != self._pq.ExecStatus.FATAL_ERROR:
            return
        field = self._pq.DiagnosticField
        state, said = (result.error_field(each) or b"" for each in (field.SQLSTATE, field.MESSAGE_PRIMARY))
        if not state and b"memory" in result.error_message:
            raise MemoryError
        if not state or state.startswith((b"57P", b"58", b"53100")):
            raise Outage(result.error_message[:500].decode(errors="replace"))
        clearer = {
            b"57014": f"it took more than {self._job['seconds']:g} seconds",
            b"25006": "sql_query only reads; use sql_execute",
        }
        raise Refusal(clearer.get(state) or said[:500].decode(errors="replace"))


def type_of(value: object) -> int:
    """Text has no type, so that it can stand for a date, say."""
    if type(value) is int:
        return _INTEGER if abs(value) < 1 << 31 else _BIGINT
    return _BOOL if type(value) is bool else _DOUBLE if type(value) is float else 0


def value_of(text: bytes | None, kind: int) -> object:
    if text is None or kind == _BOOL:
        return text and text == b"t"
    if kind in (_SMALLINT, _INTEGER, _BIGINT):
        return int(text)
    return float(text) if kind in (_REAL, _DOUBLE) else text[: MOST_BYTES + 1].decode(errors="replace")


def on_postgres(job: dict[str, Any], answer: dict[str, object]) -> None:
    from psycopg import OperationalError

    try:
        with closing(Postgres(job)) as postgres:
            postgres.take_turn()
            answer["result"] = postgres.write(answer) if job["writes"] else postgres.read()
    except OperationalError as error:
        raise Outage(error) from None


def main() -> None:
    sys.path[:] = sys.argv[1:]
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    for limit, most in ((resource.RLIMIT_AS, _MEMORY), (resource.RLIMIT_CORE, 0)):
        resource.setrlimit(limit, (most, most))
    while (line := sys.stdin.readline()).endswith("\n"):
        job, answer = json.loads(line), dict[str, object]()
        signal.alarm(math.ceil(job["seconds"]) + _GRACE)  # This ends it, even if the server is gone.
        try:
            (on_sqlite if "file" in job else on_postgres)(job, answer)
        except MemoryError:
            answer["refusal"] = _TOO_LARGE
        except (Refusal, Outage) as error:
            answer[type(error).__name__.lower()] = str(error)[:500]
        signal.alarm(0)
        tell(answer)


if __name__ == "__main__":
    main()
