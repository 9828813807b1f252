"""The questions of `fumehood run`. This is loaded only for a policy that can ask.

One about the command comes before it starts, as a plain prompt. One about a connection comes while it runs:
its output is held, the keyboard is taken from it, and the `screen` is borrowed.
"""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from fumehood import clock
from fumehood.audit.trail import account
from fumehood.cli import say
from fumehood.cli.relay import ENDING, Abandoned, Relay, write_all
from fumehood.cli.screen import Screen
from fumehood.errors import SandboxError
from fumehood.gate.approvers import from_policy
from fumehood.gate.approvers.prompt import (
    INTERRUPT,
    Interrupted,
    NoTerminal,
    Prompt,
    await_closing,
    prompting,
)
from fumehood.gate.approvers.queue import Queue, Unanswerable
from fumehood.gate.approvers.terminal import headed
from fumehood.gate.asking import Approval, Request, Silence
from fumehood.gate.gate import Gate
from fumehood.policy import Policy
from fumehood.sandbox.blocking import Process, Sandbox

_MOMENT = 0.1


class Asker:
    def __init__(self, policy: Policy) -> None:
        self._approvals = approvals = policy.approvals
        self._elsewhere = from_policy(approvals) if approvals.queue or approvals.webhook else None
        self.session = Gate(policy, self._ask).session()
        self.lacked_a_terminal = False

    def relay(self, box: Sandbox, command: list[str], *, passing_output: bool) -> Relay:
        self._relay = _AskingRelay(box, command, passing_output=passing_output)
        return self._relay

    def _ask(self, request: Request) -> Approval:
        if self._elsewhere:
            clock.detach(lambda: self._offer(request))
            answer = self._elsewhere(request)
            assert isinstance(answer, Approval)
            return answer
        try:
            return Approval(self._relay.ask(request), account())
        except NoTerminal as cause:
            self.lacked_a_terminal = True
            raise Silence(
                f"{cause}. Change {request.rule.partition(':')[0]} in the policy, lift it for a time with "
                "`fumehood grant`, or set approvals.queue = true and answer with `fumehood approvals`"
            ) from None

    def _offer(self, request: Request) -> None:
        """The terminal may answer the queue as any other may, unless the policy sends requests elsewhere."""
        with suppress(Silence, Unanswerable):
            with suppress(NoTerminal):
                if not self._approvals.webhook:
                    granted, queue = self._relay.ask(request), Queue()
                    queue.answer(queue.find(request.id), granted, account())
                    return
            if not (self._relay.has_started and os.isatty(2)):
                say(f"request {request.id} waits for an answer; see `fumehood approvals`")


class _AskingRelay(Relay):
    def __init__(self, box: Sandbox, command: list[str], *, passing_output: bool) -> None:
        super().__init__(box, command, passing_output=passing_output)
        self._screen = Screen()
        self._shown = set(filter(os.isatty, (1, 2))) if box.policy.network.ask_unlisted else set()
        self._drawing, self._flowing, self._started = threading.Lock(), threading.Event(), threading.Event()
        self._flowing.set()

    @property
    def has_started(self) -> bool:
        return self._started.is_set()

    def ask(self, request: Request) -> bool:
        text = headed(request.id, str(request))
        if request.action == "spawn":
            with prompting(request.over.is_set) as prompt:
                return bool(prompt.ask(text))

        def is_over() -> bool:
            return request.over.is_set() or self._ended or self._process.exit_code is not None

        self._started.wait()
        try:
            with prompting(is_over) as prompt, self._borrowing(prompt):
                return bool(prompt.ask(text, signals=False))
        except Interrupted:  # Passed on, or a program that asks without end could not be stopped.
            with suppress(SandboxError):
                if self._terminals[:2] == [0, 1]:
                    self._process.write(INTERRUPT)
                else:
                    self._process.signal(signal.SIGINT)
            return False

    def _spawn(self) -> Process:
        """Until the command starts, there is nobody to pass a key or a signal to."""
        self._keyboard.give_back()
        handlers = dict.fromkeys(ENDING, _abandon) | {signal.SIGTSTP: signal.SIG_DFL}
        caught = {
            n: signal.signal(n, h) for n, h in handlers.items() if signal.getsignal(n) != signal.SIG_IGN
        }
        try:
            self._process = super()._spawn()
        finally:
            for number, handler in caught.items():
                signal.signal(number, handler)
        await_closing()
        self._keyboard.take()
        self._started.set()
        return self._process

    @contextmanager
    def _borrowing(self, prompt: Prompt) -> Iterator[None]:
        with ExitStack() as stack:
            self._flowing.clear()
            stack.callback(self._flowing.set)
            stack.enter_context(self._drawing)
            time.sleep(_MOMENT)  # The terminal's replies to its last queries are still the program's.
            if os.isatty(0):
                stack.enter_context(self._reading)
            self._keyboard.lend(True)
            stack.callback(self._keyboard.lend, False)
            if prompt.has_escapes:
                stack.callback(self._restore, prompt, self._terminals and self._size())
                prompt.write(self._screen.borrow())
            yield

    def _restore(self, prompt: Prompt, size: object) -> None:
        if self._terminals and size != self._size():
            self._screen.resized()
        prompt.write(self._screen.give_back())
        if self._terminals and self._screen.needs_redrawing:
            rows, columns = self._size()
            with suppress(SandboxError):  # Many programs ignore a SIGWINCH that changes nothing.
                self._process.resize(rows, max(columns - 1, 1))
                time.sleep(_MOMENT)
                self._process.resize(rows, columns)

    def _pass_signal(self, number: int) -> None:
        if number == signal.SIGWINCH:
            self._screen.resized()
        super()._pass_signal(number)

    def _pass_output(self) -> None:
        super()._pass_output()
        with self._drawing, suppress(OSError):
            write_all(min(self._shown, default=2), self._screen.rest())

    def _write(self, fd: int, data: bytes) -> None:
        """A pipe is held too, since it may lead to the terminal."""
        self._flowing.wait()
        if fd not in self._shown:
            return write_all(fd, data)
        with self._drawing:
            return write_all(fd, self._screen.feed(data))

    def _stop_reading(self) -> None:
        self._ended = True
        await_closing()
        super()._stop_reading()


def _abandon(number: int, _: object) -> None:
    raise Abandoned(128 + number)
