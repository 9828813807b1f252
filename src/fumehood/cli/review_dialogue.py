"""Ask the person at the terminal what to apply.

A workload that wrote to this terminal can have made it answer, and can have left it hiding text. So input
that came before a question is dropped, and only a whole line that is exactly one of the choices counts.
"""

import os
import stat
import sys
import termios
import time
from contextlib import suppress

from fumehood.cli import review_lines as lines
from fumehood.escape import printable
from fumehood.sandbox.review import Change, Review

_PLAIN = "\x18\x1b\\\x1b[0m\x1b(B\x0f\x1b[?25h"  # End any open sequence; plain letters, and a cursor.
_SETTLING = 0.1


def possible() -> bool:
    """Not in the background, and not in a pipeline, whose other programs may want the keyboard."""
    with suppress(OSError):
        return os.isatty(2) and os.tcgetpgrp(0) == os.getpgrp() and not stat.S_ISFIFO(os.fstat(1).st_mode)
    return False


class Dialogue:
    def __init__(self, review: Review) -> None:
        self._review = review

    def run(self) -> None:
        """Until the review is settled, or put off."""
        print(_PLAIN, end="", file=sys.stderr, flush=True)
        time.sleep(_SETTLING)  # For the terminal's answers to arrive.
        try:
            while (changes := self._review.changes) and self._round(changes):
                pass
        except (KeyboardInterrupt, EOFError):
            _tell("")

    def _round(self, changes: list[Change]) -> bool:
        review, items = self._review, lines.fold(changes)
        _tell(printable(f"{lines.count(len(changes))} to {review.workspace}:"), *(i.line for i in items))
        while (answer := self._ask("Apply?", "diff", "all", "some", "none", "later")) == "diff":
            self._diff(items)
        if answer == "none":
            review.discard()
            _tell(f"Discarded {lines.count(len(changes))}.")
        elif answer == "all":
            self._apply(None, protected=self._confirm([i for i in items if i.changes[0].protected]))
        elif answer == "some":
            self._apply(self._pick(items), protected=False)
        return answer in ("all", "some")

    def _diff(self, items: list[lines.Item]) -> None:
        quiet = [item for item in items if len(item.changes) > 1 and lines.is_noisy(item.path)]
        shown = [change for item in items if item not in quiet for change in item.changes]
        lines.show_diff(self._review.diff(shown), sys.stderr)
        if quiet:
            _tell(f"Not shown here, but by `fumehood review {self._review.id} --diff`:")
            _tell(*(item.line for item in quiet))

    def _confirm(self, protected: list[lines.Item]) -> bool:
        if not protected:
            return False
        _tell("Your own programs would run or obey these, outside any sandbox:", *(i.line for i in protected))
        while (answer := self._ask("Apply these too?", "yes", "no", "diff")) == "diff":
            self._diff(protected)
        return answer == "yes"

    def _pick(self, items: list[lines.Item]) -> list[Change]:
        picked = []
        for item in items:
            _tell(item.line)
            if all(change.conflict for change in item.changes):
                continue
            while (answer := self._ask("Apply this?", "yes", "no", "diff", "stop asking")) == "diff":
                lines.show_diff(self._review.diff(item.changes), sys.stderr)
            if answer == "stop asking":
                break
            picked += item.changes if answer == "yes" else []
        return picked

    def _apply(self, paths: list[Change] | None, *, protected: bool) -> None:
        with lines.progress() as step:
            result = self._review.apply(paths, protected=protected, on_progress=step)
        _tell(*lines.report(result, self._review.workspace))

    def _ask(self, question: str, *choices: str) -> str:
        offer = ", ".join(f"[{choice[0]}]{choice[1:]}" for choice in choices)
        while True:
            try:
                termios.tcflush(0, termios.TCIFLUSH)
                print(f"{question} {offer}: ", end="", file=sys.stderr, flush=True)
                typed = os.read(0, 4096).decode(errors="replace")
            except (OSError, termios.error):
                typed = ""  # The terminal has hung up.
            if not typed:
                raise EOFError
            for choice in choices:
                if typed.strip().lower() in (choice, choice[0]):
                    return choice


def _tell(*text: str) -> None:
    print(*text, sep="\n", file=sys.stderr, flush=True)
