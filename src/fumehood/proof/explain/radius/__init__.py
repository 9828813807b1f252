"""The lines of the blast radius. A new section of the policy adds one function to `SECTIONS`."""

from collections.abc import Callable, Iterable

from fumehood.policy.actions import Commands
from fumehood.promises import NOT_PROMISED
from fumehood.proof.explain.radius import actions, files, network, process
from fumehood.proof.explain.report import Line
from fumehood.proof.explain.situation import Situation

SECTIONS: tuple[Callable[[Situation], Iterable[Line]], ...] = (
    files.reading,
    process.variables,
    files.changing,
    network.reaching,
    actions.asking,
    process.neighbours,
    actions.running,
    actions.calling,
    network.spending,
    process.limits,
)

_BEARS: dict[str, Callable[[Situation], object]] = {
    "Allowed hosts": lambda situation: situation.outward,
    "Command rules": lambda situation: situation.policy.commands != Commands(),
    "Grants": lambda situation: situation.plan.grants,
    "Forked siblings": lambda situation: not situation.plan.is_shared,
}
"""When a non-promise is worth saying. One that is not listed always is."""


def lines(situation: Situation) -> list[Line]:
    """By verb, and under each what can be done before what cannot."""
    found = [line for section in SECTIONS for line in section(situation)]
    verbs = list(dict.fromkeys(line.verb for line in found))
    return sorted(found, key=lambda line: (verbs.index(line.verb), not line.can))


def not_promised(situation: Situation) -> dict[str, str]:
    return {name: text for name, text in NOT_PROMISED.items() if _BEARS.get(name, bool)(situation)}
