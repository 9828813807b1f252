"""`fumehood tenant`: its arguments. It works on the server's database, whether or not a server runs."""

import argparse
import re
from contextlib import closing

from fumehood.cli.serve import add_service, need_extra
from fumehood.policy import parse_duration

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")
_POLICY = "its ceiling: a preset, or a file, which is read now and stored whole"


def main(arguments: list[str]) -> int:
    given = (parser := _parser()).parse_args(arguments)
    if given.verb == "set" and given.plan is None and given.policy is None and not given.default_policy:
        parser.error("set needs --plan, --policy or --default-policy")
    need_extra()
    from fumehood.cli.tenant_verbs import VERBS
    from fumehood.server.store.database import Database

    with closing(Database(given.database)) as database:
        VERBS[given.verb](database, given)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="fumehood tenant", description="Manage the server's tenants.")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="VERB")

    def verb(name: str, about: str, *, has_plan: bool = False) -> argparse.ArgumentParser:
        own = verbs.add_parser(name, help=about, description=about, allow_abbrev=False)
        if name != "list":
            own.add_argument("name", type=_name, metavar="NAME", help="the tenant")
        own.add_argument("--json", action="store_true", help="report in JSON")
        add_service(own, "database")
        if has_plan:
            add_service(own, "plans")
        return own

    add = verb("create", "make a tenant, and print an agent's key for it", has_plan=True).add_argument
    add("--plan", default="free", help="(default: %(default)s)")
    add("--policy", metavar="FILE", help=_POLICY)

    verb("list", "show every tenant")

    change = verb("set", "change a tenant's plan or policy", has_plan=True)
    change.add_argument("--plan")
    add = change.add_mutually_exclusive_group().add_argument
    add("--policy", metavar="FILE", help=_POLICY)
    add("--default-policy", action="store_true", help="go back to the server's")

    add = verb("key", "issue a key, and print it").add_argument
    add("--role", default="agent", help="agent, approver or admin (default: %(default)s)")
    add("--name", dest="holder", type=_holder, metavar="TEXT", help="its holder, for the record")
    add("--scope", dest="scopes", metavar="SCOPE", action="append", help="only these of its role's scopes")
    add("--task", help="let it see and do only what is this task's")
    add("--lifetime", type=_lifetime, default="365d", metavar="T", help="or none (default: %(default)s)")

    verb("keys", "show a tenant's keys")
    verb("revoke", "end a key, and its sandboxes").add_argument("id", metavar="ID", help="as `keys` shows it")
    verb("resume", "lift a tenant's emergency stop")
    return parser


def _name(text: str) -> str:
    if not _NAME.fullmatch(text):
        raise argparse.ArgumentTypeError(
            "a tenant's name is an ASCII letter or digit, then up to 62 more or any of _.-"
        )
    return text


def _holder(text: str) -> str:
    if not (0 < len(text) <= 64 and text.isprintable()):
        raise argparse.ArgumentTypeError("a key's name is up to 64 printable characters")
    return text


def _lifetime(text: str) -> float | None:
    try:
        return None if text == "none" else parse_duration(text)
    except ValueError as mistake:
        raise argparse.ArgumentTypeError(str(mistake)) from None
