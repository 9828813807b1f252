"""`fumehood approvals`: list and answer the requests that wait in this state folder."""

import argparse
import json
import shutil
import time

from fumehood.audit.trail import account
from fumehood.cli import say
from fumehood.escape import printable
from fumehood.gate.approvers.prompt import NoTerminal, Withdrawn, prompting, rows
from fumehood.gate.approvers.queue import Queue, Ticket, Unanswerable
from fumehood.gate.approvers.terminal import headed

_LISTED = 12
_GLANCE = 0.2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fumehood approvals",
        description="List the requests that wait for approval, or show or answer one.",
        epilog="It exits with 1 if the request no longer waits, or the answer does not count.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("verb", nargs="?", choices=("list", "show", "approve", "deny"), default="list")
    add("id", nargs="?", metavar="ID", help="a request, as it is listed")
    add("--by", metavar="NAME", help="who answers (default: this account); it is recorded, and not verified")
    add("--digest", metavar="D", help="answer only if the request has this digest, as --json gives it")
    add("--watch", action="store_true", help="ask at this terminal about each request as it comes")
    add("--json", action="store_true", help="print JSON")
    return parser


def main(argv: list[str]) -> int:
    options = (parser := _parser()).parse_intermixed_args(argv)
    if (options.verb == "list") != (options.id is None):
        parser.error("show, approve and deny each take the ID of one request, and list takes none")
    if options.watch and (options.id or options.json):
        parser.error("--watch goes only with --by")
    by = account() if options.by is None else options.by.strip()
    if not (0 < len(by) <= 200 and by.isprintable()):
        parser.error("--by takes a name of 1 to 200 printable characters")
    queue = Queue()
    try:
        if options.watch:
            _watch(queue, by)
        elif options.id is None:
            _list(queue.waiting(), options.json)
        else:
            _treat(queue, queue.find(options.id), by, options)
    except Unanswerable as refusal:
        say(str(refusal))
        return 1
    return 0


def _list(tickets: list[Ticket], as_json: bool) -> None:
    if as_json:
        print(json.dumps([ticket.report() for ticket in tickets]))
        return
    for ticket in tickets:
        if len(lines := _rows(ticket)) > _LISTED:
            lines[1:] = [f"  {len(lines)} lines; to read them: fumehood approvals show {ticket.id}"]
        print(_heading(ticket), *lines, "", sep="\n")
    print("To answer: fumehood approvals approve ID, or deny ID" if tickets else "No request waits.")


def _treat(queue: Queue, ticket: Ticket, by: str, options: argparse.Namespace) -> None:
    if options.digest not in (None, ticket.digest):
        raise Unanswerable(f"request {ticket.id} does not have that digest")
    report, heading = ticket.report(), _heading(ticket)
    if options.verb != "show":
        queue.answer(ticket, granted := options.verb == "approve", by)
        report |= {"granted": granted, "by": by}
        heading = f"{ticket.id}  {'approved' if granted else 'denied'} by {by}"
    print(json.dumps(report) if options.json else "\n".join([heading, *_rows(ticket)]))


def _watch(queue: Queue, by: str) -> None:
    seen: set[str] = set()
    try:
        with prompting(bool) as prompt:
            prompt.write(b"Waiting for requests. Ctrl-C ends this.\n")
        while True:
            waiting = {ticket.id: ticket for ticket in queue.waiting()}
            seen &= waiting.keys()
            if ticket := next((ticket for id, ticket in waiting.items() if id not in seen), None):
                seen.add(ticket.id)
                _put(queue, ticket, by)
            else:
                time.sleep(_GLANCE)
    except NoTerminal:
        raise Unanswerable("--watch needs the foreground of a terminal; use approve ID or deny ID") from None


def _put(queue: Queue, ticket: Ticket, by: str) -> None:
    try:
        with prompting(lambda: ticket not in queue.waiting()) as prompt:
            granted = prompt.ask(headed(ticket.id, ticket.text), default=None)
        if granted is not None:
            queue.answer(ticket, granted, by)
            say(f"request {ticket.id} is {'approved' if granted else 'denied'}")
    except Withdrawn:
        return
    except Unanswerable as refusal:
        say(str(refusal))


def _heading(ticket: Ticket) -> str:
    minutes, seconds = divmod(max(int(ticket.expires - time.time()), 0), 60)
    needs = f"; needs someone other than {printable(ticket.user)}" * ticket.second_person
    return f"{ticket.id}  expires in {minutes}:{seconds:02}{needs}"


def _rows(ticket: Ticket) -> list[str]:
    return [f"  {row}" for row in rows(ticket.text, shutil.get_terminal_size().columns - 2)]
