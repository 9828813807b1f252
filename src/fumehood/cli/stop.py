"""`fumehood stop`: end every sandbox, or a user's or a session's, and refuse new actions."""

import argparse
import json
import time

from fumehood.audit.trail import Trail, account
from fumehood.cli import say
from fumehood.decision import Decision
from fumehood.errors import AuditError
from fumehood.escape import printable
from fumehood.gate.orders import Order, Stop, open_board
from fumehood.policy import Policy
from fumehood.sandbox import stopping

_MOST_RECORDED = 500


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="fumehood stop",
        description="End every sandbox, connection and pending approval of this state folder, "
        "and refuse new actions until `fumehood resume`.",
        allow_abbrev=False,
    )
    add_scope(parser)
    parser.add_argument("--reason", default="", type=text, metavar="TEXT", help="shown in each refusal")
    options = parser.parse_args(argv)
    order = Stop(
        reason=options.reason, by=account(), issued=time.time(), user=options.user, session=options.session
    )
    try:
        ended, left = stopping.stop(open_board(), order)
    except AuditError as error:
        raise AuditError(
            f"{error}. Running sandboxes were told to end, but new ones are not refused"
        ) from None
    if options.json:
        report = {"ended": len(ended), "sandboxes": sorted(live.id for live in ended)}
        print(json.dumps(described(order) | report | {"left": sorted(live.id for live in left)}), flush=True)
    else:
        count = f"{len(ended)} sandbox{'es' * (len(ended) != 1)}"
        remedy = f"New actions are refused until `fumehood resume{order.flags}`."
        print(printable(f"Stopped {scope(order)}: ended {count}. {remedy}"), flush=True)
    for live in left:
        owner = f"process {live.owner}" if live.owner else "a process in another container"
        say(f"sandbox {live.id} of {owner} has not ended yet; it will when that process next runs")
    what = recorded(order) | {"ended": len(ended), "sandboxes": [live.id for live in ended[:_MOST_RECORDED]]}
    try:
        own_trail().decision("stop", what, Decision("allow", "stop", order.reason))
    except AuditError as error:
        say(f"the stop holds, but it is not in the audit log: {error}")
    return 1 if left else 0


def add_scope(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--user", type=_name, metavar="U", help="only this user: a session's, or else the account's name")
    add("--session", type=_name, metavar="S", help="only the session with this id, and its children")
    add("--json", action="store_true", help="print JSON")


def scope(order: Order) -> str:
    parts = (f"{key} {value}" for key, value in (("session", order.session), ("user", order.user)) if value)
    return " of ".join(parts) or "everyone"


def recorded(order: Order) -> dict[str, object]:
    return {key: value for key, value in (("for_user", order.user), ("for_session", order.session)) if value}


def described(order: Order) -> dict[str, object]:
    return {key: getattr(order, key) for key in ("user", "session", "reason", "by", "issued")}


def own_trail() -> Trail:
    """An operator's order reads no policy, so a broken one cannot stand in its way."""
    return Trail(Policy.preset("standard"))


def text(value: str) -> str:
    return value.encode(errors="replace").decode()


def _name(value: str) -> str:
    if not value.strip():
        raise argparse.ArgumentTypeError("it is empty")
    return text(value)
