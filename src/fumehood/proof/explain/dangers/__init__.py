"""Dangerous combinations. Each check returns what it found, and one that found nothing says nothing."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from fumehood.proof.explain.dangers import exposure, reach, sockets
from fumehood.proof.explain.radius.actions import unguarded_senders
from fumehood.proof.explain.report import Danger
from fumehood.proof.explain.situation import Situation


class Check(NamedTuple):
    kind: str
    find: Callable[[Situation], Iterable[str]]
    text: str
    remedy: str


CHECKS = (
    Check(
        "container-socket",
        sockets.of_engines,
        "A container engine's socket is granted. It gives the host away, read-only or not",
        "Add it to files.deny, or grant a narrower folder.",
    ),
    Check(
        "agent-socket",
        sockets.of_sessions,
        "A socket that signs or runs things as you is granted, and read-only does not help",
        "Add it to files.deny, or grant a narrower folder.",
    ),
    Check(
        "writable-path",
        exposure.on_the_path,
        "It can plant or change a program on the host's PATH, which you would then run unconfined",
        "Take the folder off PATH, add it to files.deny, or grant it for reading only.",
    ),
    Check(
        "credentials",
        exposure.credential_stores,
        "A credential store can be read",
        "Add it to files.deny, and give the workload [secrets] instead.",
    ),
    Check(
        "start-up-file",
        exposure.start_up_files,
        "It can change a file that the host later runs",
        "Grant it for reading only, or keep it under files.protect on the native back end.",
    ),
    Check(
        "exfiltration",
        reach.private_data,
        "Private data meets untrusted input and a way out. A reply can hijack the agent, and a request can "
        "then carry off what is in",
        "Fetch in one sandbox and work on the data in another, or allow only hosts where no stranger can "
        "write or read.",
    ),
    Check(
        "unguarded-tool",
        unguarded_senders,
        "A tool that deletes or sends runs unasked, and untrusted input can choose its target",
        'Name its destinations, or set tainted = "ask".',
    ),
    Check(
        "any-host",
        reach.any_host,
        "Every public host is allowed, an attacker's own included",
        "Name the hosts. `fumehood init --from-audit` proposes them.",
    ),
    Check(
        "public-suffix",
        reach.public_suffixes,
        "A wildcard takes in a public suffix, beneath which anyone can get a name",
        "Name the hosts, or put the wildcard beneath a name that you own.",
    ),
    Check(
        "private-address",
        reach.private_ranges,
        "A private range or a link-local address is allowed, where services often trust any caller",
        "Allow the one address and port that the work needs, and no cloud metadata service.",
    ),
    Check(
        "every-variable",
        lambda situation: [pattern for pattern in situation.policy.env.pass_ if not pattern.strip("*")],
        "env.pass lets in every host variable",
        "Name the variables.",
    ),
    Check(
        "secret-variable",
        exposure.secret_variables,
        "A variable that looks like a secret enters with its real value",
        "Declare it under [secrets], so that only a placeholder enters.",
    ),
    Check(
        "unprotected",
        exposure.unprotected,
        "files.protect is off, so git hooks, editor tasks and start-up files can be planted in",
        "Switch it on and list the exceptions in files.unprotect, or use --review.",
    ),
    Check(
        "waiver",
        lambda situation: situation.policy.accept_unenforced,
        "A sandbox starts even where these promises are not kept",
        "Remove them from accept_unenforced; `fumehood doctor` says how to get each.",
    ),
)


def dangers(situation: Situation) -> list[Danger]:
    found = ((check, tuple(dict.fromkeys(check.find(situation)))) for check in CHECKS)
    return [Danger(check.kind, check.text, items, check.remedy) for check, items in found if items]
