"""Files and variables that give away more than they seem to."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from fumehood.hostpaths import trace, within
from fumehood.policy.presets import CREDENTIAL_STORES
from fumehood.policy.protected import NAMES, why_protected
from fumehood.proof.explain.places import inside
from fumehood.proof.explain.situation import Situation

_SECRET = re.compile(
    r"(TOKENS?|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|APIKEY|_KEY|_PASS|_PAT|_DSN)(_|$)"
    r"|^DATABASE_URL$",
    re.IGNORECASE,
)
_HARMLESS = re.compile(
    r"(?<![^_])((MAX|MIN|NUM)_(\w+_)?TOKENS|(INPUT|OUTPUT|THINKING)_TOKENS|TOKENS?_(LIMIT|COUNT|BUDGET)"
    r"|(SORT|CACHE|PARTITION|FOREIGN|ROUTING|IDEMPOTENCY|PUBLIC)_KEY)(?![^_])",
    re.IGNORECASE,
)
"""Words that only look like a secret's. The rest of the name is still judged."""


def on_the_path(situation: Situation) -> Iterator[str]:
    """A relative entry of PATH starts wherever the user stands, which is the workspace."""
    for entry in dict.fromkeys(os.environ.get("PATH", os.defpath).split(":")):
        if not entry.startswith("/") and not situation.plan.is_shared:
            continue
        folder = os.path.normpath(os.path.join(situation.plan.workspace, entry))
        if _can_redirect(situation, folder):
            yield folder
        else:
            programs = [*_links_in(folder), *(p for p in situation.writable if _lies_in(p, folder))]
            yield from (path for path in programs if _can_redirect(situation, path))


def _links_in(folder: str) -> list[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        return sorted(entry.path for entry in entries if entry.is_symlink())
    return []


def _lies_in(path: str, folder: str) -> bool:
    return os.path.dirname(path) == os.path.realpath(folder) and os.path.isfile(path)


def _can_redirect(situation: Situation, path: str) -> bool:
    """By writing what it leads to, or by replacing a link on the way."""
    with suppress(OSError):
        real, links = trace(path)
        return any(situation.changes_on_host(p) for p in (real, *links) if inside(p, situation.writable))
    return False


def credential_stores(situation: Situation) -> Iterator[str]:
    for store in map(_real, CREDENTIAL_STORES):
        if os.path.exists(store) and situation.is_granted(store):
            yield store
        else:
            yield from (grant.path for grant in situation.plan.grants if within(grant.path, store))


def start_up_files(situation: Situation) -> Iterator[str]:
    """Those in the home folder, and any that is granted by its own name and so not protected."""
    named = [path for path in situation.writable if why_protected(path)]
    at_home = [path for name in NAMES if os.path.exists(path := _real(f"~/{name}"))]
    return filter(situation.changes_on_host, [*named, *at_home])


def secret_variables(situation: Situation) -> Iterator[str]:
    policy = situation.policy
    unset = [name for name in policy.env.pass_ if name not in os.environ and name not in policy.secrets]
    fixed = [name for name, value in policy.env.set.items() if value]
    return (name for name in (*situation.passed, *unset, *fixed) if _SECRET.search(_HARMLESS.sub("", name)))


def unprotected(situation: Situation) -> list[str]:
    folders = [] if situation.policy.files.protect else situation.writable
    return [path for path in folders if path not in situation.plan.caches and situation.changes_on_host(path)]


def _real(entry: str) -> str:
    return os.path.realpath(os.path.expanduser(entry))
