"""Objects: a row that names each, and its bytes in `blobs`.

The row is written before the bytes and removed after them, and it says how much of the quota it holds, so a
crash at any point leaves only what `sweep` can find:

    writer   key
    set      None   being received; if that replica is no longer at it, it is rubbish
    None     set    readable
    None     None   rubbish, which holds no quota

Each task of a tenant has keys of its own in each space, and so has the tenant without a task.
"""

import secrets
import time
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from sqlalchemy import ColumnElement, Connection, and_, select

from fumehood.policy import format_size
from fumehood.server.kit.blobs import Bucket, Folder
from fumehood.server.kit.turns import Turns, on_thread
from fumehood.server.problems import Problem, not_found, unavailable
from fumehood.server.store.kept import objects
from fumehood.server.store.scope import EVERYONE, Scope
from fumehood.server.store.tables import replicas, tenants

if TYPE_CHECKING:
    from fumehood.server.parts import Server

T = TypeVar("T")
LONGEST_KEY = 512
_LEAST, _LARGEST = 1 << 10, 5 << 30
"""What even an empty one holds of the quota, for its row; and the most that S3 takes in one request."""
_PIECE, _BATCH = 1 << 20, 200
_unnamed = objects.c.key.is_(None)


class Item(NamedTuple):
    key: str
    size: int
    modified: float


class Objects:
    def __init__(self, server: "Server") -> None:
        """This blocks."""
        self._server, url = server, server.settings.objects
        self._blobs = Bucket(url) if url else Folder()
        self._receiving, self._is_failing = set[str](), False
        self._uploads, self._downloads = Turns("uploads", 32, 32), Turns("downloads", 32, 32)
        self._threads = Turns("calls to the object store", 4, 256)

    async def put(
        self, scope: Scope, space: str, key: str, data: bytes | AsyncIterable[bytes], size: int = 0
    ) -> Item:
        """Whole or not at all, in place of any other. With `size`, a lack of room is told before reading."""
        check_key(key)
        id, size = secrets.token_hex(16), len(data) if isinstance(data, bytes) else size
        row = {"id": id, "tenant": scope.tenant, "task": scope.task or "", "space": space}

        def begin(connection: Connection) -> None:
            blank = {"size": 0, "held": 0, "modified": time.time(), "writer": self._server.id}
            connection.execute(objects.insert().values(row | blank))
            self._hold(connection, scope, id, size)

        def publish(connection: Connection) -> list[str]:
            replaced = self._discard(connection, scope, _named(scope, space, key))
            self._hold(connection, scope, id, item.size, key=key, modified=item.modified, writer=None)
            return replaced

        async with self._uploads.take(scope.tenant):
            self._receiving.add(id)
            try:
                await self._write(scope, begin)
                item = Item(key, await self._receive(scope, id, data, size), time.time())
                replaced = await self._write(scope, publish)
            except BaseException:
                await self._server.upkeep.finish(self._abandon(scope, id))
                raise
            finally:
                self._receiving.discard(id)
        await self._tidy(scope, replaced)
        return item

    async def get(self, scope: Scope, space: str, key: str) -> tuple[Item, AsyncGenerator[bytes]]:
        """Whatever keeps it from being read is raised here, before its first piece."""
        check_key(key)
        query, missed = select(objects).where(_named(scope, space, key)), None
        while rows := await self._server.database.rows(scope, query):
            if (row := rows[0]).id == missed:
                self._server.warn(f"the object store lacks {row.tenant}/{row.id}")
                raise Problem(410, f"the content of {key!r:.80} is not in this server's object store")
            pieces = self._send(scope, row.id)
            try:
                await anext(pieces)
            except FileNotFoundError:  # It may have been replaced just now.
                missed = row.id
            else:
                return Item(key, row.size, row.modified), pieces
        raise not_found("object", key)

    async def listed(
        self, scope: Scope, space: str, prefix: str = "", after: str = "", limit: int = 1000
    ) -> list[Item]:
        """In the order of their keys' code points."""
        key = objects.c.key
        query = select(key, objects.c.size, objects.c.modified).where(
            _within(scope, space), key > after, key >= prefix, key < prefix + "\U0010ffff"
        )
        rows = await self._server.database.rows(scope, query.order_by(key).limit(limit), is_slow=True)
        return [Item._make(row) for row in rows]

    async def delete(self, scope: Scope, space: str, key: str) -> bool:
        """Whether there was one."""
        check_key(key)
        gone = await self._write(scope, lambda c: self._discard(c, scope, _named(scope, space, key)))
        await self._tidy(scope, gone)
        return bool(gone)

    async def sweep(self) -> None:
        """Finish what a crash or an outage cut short, here or on a replica that is gone."""
        us, writer = self._server.id, objects.c.writer
        is_ours = writer.is_(None) | (writer == us) | writer.not_in(select(replicas.c.id))
        query = select(objects.c.tenant, objects.c.id).where(_unnamed, is_ours).order_by(objects.c.modified)
        for row in await self._server.database.rows(EVERYONE, query.limit(_BATCH)):
            if row.id not in self._receiving:
                await self._abandon(Scope(row.tenant), row.id)

    async def _receive(self, scope: Scope, id: str, data: bytes | AsyncIterable[bytes], held: int) -> int:
        name, size = f"{scope.tenant}/{id}", 0
        file = await self._call(scope, partial(self._blobs.create, name))
        try:
            async for piece in _in_pieces(data):
                if (size := size + len(piece)) > max(held, _LEAST):
                    await self._write(scope, partial(self._hold, scope=scope, id=id, size=size))
                await self._call(scope, partial(file.write, piece))
            await self._call(scope, partial(self._blobs.keep, name, file))
        finally:
            with suppress(OSError):  # A full disk has been reported already.
                await on_thread(file.close)
        return size

    async def _send(self, scope: Scope, id: str) -> AsyncGenerator[bytes]:
        """First an empty piece, once it is open. Having started, it is closed when it is dropped."""
        async with self._downloads.take(scope.tenant):
            with closing(await self._call(scope, partial(self._blobs.open, f"{scope.tenant}/{id}"))) as file:
                yield b""
                while piece := await self._call(scope, partial(file.read, _PIECE)):
                    yield piece

    async def _abandon(self, scope: Scope, id: str) -> None:
        """Unless it has its key: a commit that seemed to fail may have happened."""
        this = objects.c.id == id

        def give_up(connection: Connection) -> list[str]:
            self._discard(connection, scope, this & _unnamed)
            return [] if connection.scalar(select(objects.c.key).where(this)) else [id]

        with suppress(Problem):
            await self._tidy(scope, await self._write(scope, give_up))

    async def _tidy(self, scope: Scope, ids: list[str]) -> None:
        for id in ids:
            with suppress(Problem):  # It is left to `sweep`.
                await self._call(scope, partial(self._blobs.remove, f"{scope.tenant}/{id}"))
                await self._server.database.change(scope, scope.delete(objects).where(objects.c.id == id))

    def _hold(self, connection: Connection, scope: Scope, id: str, size: int, **more: Any) -> None:
        if size > _LARGEST:
            raise Problem(413, f"an object can be at most {format_size(_LARGEST)}")
        ours, held = (objects.c.id == id) & (objects.c.writer == self._server.id), max(size, _LEAST)
        if (before := connection.scalar(select(objects.c.held).where(ours))) is None:
            raise unavailable("its database")  # For so long that another replica gave this one up.
        if held != before:
            self._server.quotas.hold_bytes(connection, scope.tenant, held - before)
        connection.execute(objects.update().where(ours).values(size=size, held=held, **more))

    def _discard(self, connection: Connection, scope: Scope, which: ColumnElement[bool]) -> list[str]:
        rows = connection.execute(scope.select(objects).where(which)).all()
        if held := sum(row.held for row in rows):
            connection.execute(scope.update(objects).where(which).values(key=None, writer=None, held=0))
            self._server.quotas.hold_bytes(connection, scope.tenant, -held)
        return [row.id for row in rows]

    async def _write(self, scope: Scope, work: Callable[[Connection], T]) -> T:
        return await self._server.database.write(scope, partial(in_turn, scope, work))

    async def _call(self, scope: Scope, work: Callable[[], T]) -> T:
        try:
            async with self._threads.take(scope.tenant):
                result = await on_thread(work)
        except FileNotFoundError:
            raise
        except OSError as error:
            if not self._is_failing:
                self._server.warn(f"the object store: {error}")
            self._is_failing = True
            raise unavailable("its object store") from error
        self._is_failing = False
        return result


def in_turn(scope: Scope, work: Callable[[Connection], T], connection: Connection) -> T:
    """Under the lock of the tenant's row, so that replicas take turns with what it keeps."""
    connection.execute(select(tenants.c.tenant).where(scope.filter(tenants)).with_for_update())
    return work(connection)


def check_key(key: str) -> None:
    """No key is ever part of a path. This is so that a URL, or a policy's condition, can mean only one."""
    if not (len(key) <= LONGEST_KEY and key.isprintable() and {"", ".", ".."}.isdisjoint(key.split("/"))):
        rule = f"1 to {LONGEST_KEY} printable characters, with no part between slashes empty, . or .."
        raise Problem(400, f"{key!r:.80} is not a key, which is {rule}")


def _within(scope: Scope, space: str) -> ColumnElement[bool]:
    column = objects.c
    return and_(column.tenant == scope.tenant, column.space == space, column.task == (scope.task or ""))


def _named(scope: Scope, space: str, key: str) -> ColumnElement[bool]:
    return and_(_within(scope, space), objects.c.key == key)


async def _in_pieces(data: bytes | AsyncIterable[bytes]) -> AsyncIterator[bytes | bytearray]:
    """Large ones, since each costs a thread's waking."""
    if isinstance(data, bytes):
        yield data
        return
    piece = bytearray()
    async for more in data:
        piece += more
        if len(piece) >= _PIECE:
            yield piece
            piece = bytearray()
    yield piece
