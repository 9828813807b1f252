"""Have this process's sandboxes obey each new order. The thread sleeps until `Board.change` rings."""

import atexit
import os
import select
import threading
import time
from contextlib import suppress

from fumehood import clock
from fumehood.audit.trail import Trail
from fumehood.errors import AuditError
from fumehood.gate.orders import BELL, Board
from fumehood.policy import Policy
from fumehood.sandbox.roster import Roster

_WITHOUT_A_BELL = 0.25
_LONGEST_SLEEP = 3600.0


def keep(roster: Roster) -> None:
    """The last close wakes this thread. An exit waits for it, or Python would finalize beneath it."""
    ended = threading.Event()

    def linger() -> None:
        if roster.is_empty:
            ended.wait(_WITHOUT_A_BELL)

    atexit.register(linger)
    try:
        _keep(roster)
    finally:
        atexit.unregister(linger)
        ended.set()


def _keep(roster: Roster) -> None:
    ringing, retired = select.poll(), set[str]()
    if roster.path:
        with suppress(OSError):
            with suppress(FileExistsError):
                os.mkfifo(roster.path + BELL, 0o600)
            roster.bell = os.open(roster.path + BELL, os.O_RDWR | os.O_NONBLOCK)
            ringing.register(roster.bell, select.POLLIN)
    while _obey(roster):
        ends = {lift.id: lift.expires - time.time() for lift in roster.board.current().grants}
        if over := {id for id, left in ends.items() if left <= 0} - retired:
            retired |= over
            clock.detach(lambda: roster.while_open(lambda: _retire(roster.board)))  # The log may be slow.
        longest = _LONGEST_SLEEP if roster.bell >= 0 else _WITHOUT_A_BELL
        if ringing.poll(1000 * min([longest, *(left for left in ends.values() if left > 0)])):
            with suppress(BlockingIOError):
                os.read(roster.bell, 4096)


def _obey(roster: Roster) -> bool:
    """No sandbox is held past this call, so a forgotten one is still collected."""
    for reference in (watched := roster.watched()):
        if life := reference():
            life.obey()
    return bool(watched)


def _retire(board: Board) -> None:
    from fumehood.gate import grants
    from fumehood.gate.orders import open_board

    if open_board().owners == board.owners:  # A new trail writes to the state folder that is named now.
        with suppress(AuditError):
            grants.retire(Trail(Policy.preset("standard")))
