"""`fumehood review`: show what a sandbox changed, and apply all, some or none of it."""

import argparse
import json
import sys
from typing import Any

from msgspec.structs import asdict

from fumehood.cli import review_dialogue as dialogue
from fumehood.cli import review_lines as lines
from fumehood.cli import say
from fumehood.errors import SandboxError
from fumehood.escape import printable
from fumehood.sandbox.review import Review


def after_run(review: Review, *, as_json: bool) -> dict[str, object]:
    """Ask the user, if there is one to ask. Returns what `run --json` says under "review"."""
    if as_json:
        return _described(review)
    for line in lines.reasons("left out", review.left_out):
        say(line.lstrip())
    if not review.changes:
        say("there are no changes to review")
    elif dialogue.possible():
        dialogue.Dialogue(review).run()
    _remind(review)
    return {"id": review.id}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fumehood review",
        usage="fumehood review [ID [--diff [PATH...] | --apply [PATH...] | --discard]] [options]",
        description="List the reviews that wait, or settle one. With only an ID, it asks at a terminal.",
        epilog="A PATH starts at the review's workspace. --apply exits with 1 if it skipped a change.",
        allow_abbrev=False,
    )
    parser.add_argument("id", nargs="?", metavar="ID")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--diff", nargs="*", metavar="PATH", help="show these changes, or all")
    add("--apply", nargs="*", metavar="PATH", help="apply these changes, or all but the protected ones")
    add("--discard", action="store_true", help="drop the changes that have not been applied")
    parser.add_argument("--protected", action="store_true", help="apply protected files, named or not")
    parser.add_argument("--json", action="store_true", help="print JSON, and ask nothing")
    return parser


def main(argv: list[str]) -> int:
    options = (parser := _parser()).parse_args(argv)
    if options.protected and options.apply is None:
        parser.error("--protected goes with --apply")
    if options.id is None:
        if options.discard or options.diff is not None or options.apply is not None:
            parser.error("name the review first, as in: fumehood review ID --apply")
        return _list(options.json)
    try:
        return _settle(Review(options.id), options)
    except ValueError as error:
        parser.error(printable(str(error)))


def _settle(review: Review, options: argparse.Namespace) -> int:
    if options.apply is not None:
        return _apply(review, options)
    if options.discard:
        review.discard()
        print(json.dumps({"id": review.id, "discarded": True}) if options.json else "Discarded.")
    elif options.json:
        diff = {} if options.diff is None else {"diff": review.diff(options.diff or None)}
        print(json.dumps(_described(review) | diff))
    elif options.diff is not None:
        lines.show_diff(review.diff(options.diff or None), sys.stdout)
    else:
        for line in lines.reasons("left out", review.left_out):
            print(line, flush=True)
        if not (changes := review.changes):
            review.apply()  # An apply was cut short at its very end, or the sandbox changed nothing.
            print("There are no changes to review.")
        elif dialogue.possible() and sys.stdout.isatty():
            dialogue.Dialogue(review).run()
        else:
            print(*(item.line for item in lines.fold(changes)), sep="\n", flush=True)
        _remind(review)
    return 0


def _apply(review: Review, options: argparse.Namespace) -> int:
    with lines.progress() as step:
        result = review.apply(options.apply or None, protected=options.protected, on_progress=step)
    if options.json:
        print(json.dumps({"id": review.id, **asdict(result)}))
    else:
        print(*lines.report(result, review.workspace), sep="\n", flush=True)
        _remind(review)
    return 1 if result.skipped else 0


def _list(as_json: bool) -> int:
    rows = list(map(_row, Review.waiting()))
    still = Review.waiting()  # A killed sandbox's review goes once it is found to be empty.
    rows = [row for row in rows if row["id"] in still]
    if as_json:
        print(json.dumps(rows))
    elif not rows:
        print("No review is waiting.")
    else:
        for row in rows:
            state = row["problem"] or lines.count(row["changes"])
            print(printable(f"{row['id']}  {row['workspace'] or '?'}  {state}"))
    return 0


def _row(id: str) -> dict[str, Any]:
    row: dict[str, Any] = {"id": id, "workspace": None, "changes": None, "problem": None}
    try:
        row["workspace"] = (review := Review(id)).workspace
        row["changes"] = len(review.changes)
    except SandboxError as error:
        row["problem"] = str(error)
    return row


def _described(review: Review) -> dict[str, object]:
    changes = [asdict(change) for change in review.changes]
    return {"id": review.id, "workspace": review.workspace, "changes": changes, "left_out": review.left_out}


def _remind(review: Review) -> None:
    if changes := review.changes:
        say(f"{lines.count(len(changes))} held. Next: fumehood review {review.id} [--diff|--apply|--discard]")
