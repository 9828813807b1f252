"""`fumehood init`: write a policy that suits the project in the current folder, and a schema for it."""

import argparse
import json
import os
from contextlib import suppress

from fumehood.backends.choice import choose, resolve
from fumehood.backends.plan import make_plan
from fumehood.cli import say
from fumehood.errors import FumehoodError
from fumehood.escape import printable
from fumehood.policy import Policy
from fumehood.policy.json_schema import json_schema
from fumehood.policy.starter import POLICY, SCHEMA, Survey, policy_text, survey


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="fumehood init",
        description=f"Write a {POLICY} that suits the project in this folder, and {SCHEMA} for editors.",
    )
    parser.add_argument("--force", action="store_true", help="replace those files if they are there")
    parser.add_argument("--schema", action="store_true", help="print the JSON Schema, and write nothing")
    parser.add_argument("--json", action="store_true", help="report in JSON")
    parser.add_argument(
        "--from-audit",
        nargs="?",
        const="",
        metavar="SANDBOX",
        help="propose network rules from what a sandbox asked for (default: the latest in this folder)",
    )
    options = parser.parse_args(argv)
    schema = json.dumps(json_schema(), indent=2)
    if options.schema:
        print(schema)
        return 0
    proposal = None
    if options.from_audit is not None:
        from fumehood.cli.proposal import propose

        proposal = propose(".", options.from_audit)
    network, proposed = (proposal.text(), {"network": proposal.report()}) if proposal else ("", {})
    if os.path.lexists(POLICY) and not options.force:
        if proposal:
            print(json.dumps({"written": [], **proposed}) if options.json else network.strip())
        say(f"{POLICY} is there already; --force replaces it")
        return 1
    found = survey(".", _can_hide)
    texts = {POLICY: policy_text(found) + network, SCHEMA: schema + "\n"}
    written = [name for name in texts if options.force or not os.path.lexists(name)]
    for name in written:
        try:
            (_replace if options.force else _create)(name, texts[name])
        except OSError as error:
            say(f"cannot write {name}: {error.strerror}")
            return 1
    report = {"written": written, **found._asdict(), **proposed}
    print(json.dumps(report) if options.json else _as_text(written, found) + (network and f"\n{network}"))
    return 0


def _can_hide() -> bool:
    """Where no back end runs, the policy is for another host."""
    try:
        plan = make_plan(Policy.preset("standard"), None, ())
        return choose(resolve("auto"), plan).backend.name != "landlock"
    except FumehoodError:
        return True


def _create(name: str, text: str) -> None:
    """Exclusively, which follows no link."""
    with open(name, "x", encoding="utf-8") as file:
        file.write(text)


def _replace(name: str, text: str) -> None:
    """By renaming, which replaces a link and leaves its target alone."""
    draft = f".{name}.{os.urandom(6).hex()}"
    try:
        _create(draft, text)
        os.replace(draft, name)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


def _as_text(written: list[str], found: Survey) -> str:
    exposed = {
        "git tracks them, and their history stays readable": found.tracked,
        "this host's landlock back end cannot hide a part of the workspace": found.unhideable,
    }
    lines = [
        f"Wrote {' and '.join(written)}.",
        f"  Lasting caches: {', '.join(found.tools) or 'none'}",
        f"  Hidden files:   {printable(', '.join(found.deny)) or 'none'}",
        *(
            f"  NOT hidden:     {printable(', '.join(names))} ({why})"
            for why, names in exposed.items()
            if names
        ),
        *([] if found.complete else ["  This folder is too large to search in full, so check files.deny."]),
        "\nA policy is read only when named:",
        f"  fumehood run --policy {POLICY} -- COMMAND",
        f'  export FUMEHOOD_POLICY="$PWD/{POLICY}"   # or name it once, for this shell',
    ]
    return "\n".join(lines)
