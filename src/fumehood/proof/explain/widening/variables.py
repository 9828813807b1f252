"""The keys of `env`, and `secrets`. No variable's value is shown, nor the text of a command."""

import os
from collections.abc import Iterator

from fumehood.egress.secrets import kept_out
from fumehood.policy import Policy, Secret, format_duration
from fumehood.policy.paths import denying
from fumehood.policy.sections import passes
from fumehood.proof.explain.places import inside
from fumehood.proof.explain.rules import endpoint
from fumehood.proof.explain.widening.files import granted
from fumehood.proof.explain.widening.forms import Pair
from fumehood.proof.explain.widening.requests import admits, pieces


def passed(pair: Pair) -> Iterator[str]:
    """A pattern is matched as if it were a name. Only a `*` matches its `*`, so a match covers it whole."""
    for name in (*pair.new.env.pass_, *sorted(_withheld(pair.old))):
        if _enters(pair.new, name) and not _enters(pair.old, name):
            yield f"read the host's ${name}"


def fixed(pair: Pair) -> Iterator[str]:
    """A value may be a credential or steer a program, so it is no wider only in place of the host's own."""
    old = pair.old.env
    for name, value in pair.new.env.set.items():
        replaces = _enters(pair.old, name) or (not value and passes(old, name))
        if old.set.get(name) != value and not replaces:
            yield f"get {'another' if name in old.set else 'a fixed'} value in ${name}"


def secrets(pair: Pair) -> Iterator[str]:
    for name, secret in pair.new.secrets.items():
        yield from _secret(name, pair.old.secrets.get(name), secret)
    files, still = pair.new.files, kept_out(pair.new.secrets)[0]
    for path in kept_out(pair.old.secrets)[0]:
        is_hidden = path in still or denying(files, path, pair.workspace)
        if inside(os.path.realpath(path), granted(pair)) and not is_hidden:
            yield f"read {path}, which holds a secret"


def _secret(name: str, old: Secret | None, new: Secret) -> Iterator[str]:
    for host in new.hosts:
        known = old.hosts if old else ()
        if not all(any(admits(rule, piece) for rule in known) for piece in pieces(host, known)):
            yield f"spend {name} at {endpoint(host)}"
    if old and old.source != new.source:
        source = "another command" if new.source.startswith("command:") else new.source
        yield f"spend {name} as read from {source}"
    if old and old.ttl and (new.ttl is None or new.ttl > old.ttl):
        yield f"spend a value of {name} that is over {format_duration(old.ttl)} old"


def _withheld(policy: Policy) -> set[str]:
    return {*policy.env.set, *policy.secrets, *kept_out(policy.secrets)[1]}


def _enters(policy: Policy, name: str) -> bool:
    return passes(policy.env, name) and name not in _withheld(policy)
