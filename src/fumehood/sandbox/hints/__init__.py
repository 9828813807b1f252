"""Turn a workload's complaint into the change of policy that would help, wherever that can be known.

`complaints` reads the text, `host` looks up the paths in it, and `advice` words the remedy. A workload can
say anything, and a hint goes back both to it and to a person who may paste it into a shell. So the work and
the count are bounded, and no hint leads towards a credential.
"""

from collections.abc import Iterator
from itertools import islice

from fumehood.backends.plan import HOME, Plan
from fumehood.policy import Policy
from fumehood.sandbox.hints import complaints

_MOST_PATHS, _MOST_HINTS, _LONGEST_HINT = 16, 3, 1500
_NO_NETWORK = (
    "the sandbox has no network; to reach a host, use --allow HOST[:PORT], or network.allow in the policy"
)
_NO_LOOPBACK = (
    "the sandbox has no network, and on this back end no loopback, so it cannot listen on localhost or dial "
    "it. Fetch what it needs from outside; for loopback, see how `fumehood doctor` would enable native"
)


def hints(policy: Policy, plan: Plan, complaint: str, cwd: str, failed: bool, home: str = HOME) -> list[str]:
    """`complaint` is the end of what the workload said, and hostile. Only namespaces put `home` at HOME."""
    found = dict.fromkeys(_advice(policy, plan, complaints.plain(complaint), cwd, failed, bare=home != HOME))
    return [hint for hint in found if hint and len(hint) <= _LONGEST_HINT][:_MOST_HINTS]


def _advice(
    policy: Policy, plan: Plan, text: str, cwd: str, failed: bool, bare: bool
) -> Iterator[str | None]:
    offline = bare or not plan.networked  # Otherwise each refusal says what would allow it.
    if (
        failed
        and offline
        and (complaints.lacks_the_network(text) or (bare and complaints.lacks_a_socket(text)))
    ):
        yield _NO_LOOPBACK if bare else _NO_NETWORK
    tracked = complaints.stuck_git_files(text)[-_MOST_PATHS:]
    configs = complaints.unwritten_git_configs(text)[-_MOST_HINTS:]
    paths = list(islice(dict.fromkeys(complaints.complaints(text)), _MOST_PATHS)) if failed else []
    no_repository = failed and complaints.lacks_a_repository(text)
    if not (configs or tracked or paths or no_repository):
        return
    from fumehood.sandbox.hints.advice import Adviser  # Most failures never need it.

    adviser = Adviser(policy, plan, cwd, bare)
    explained = {name: hint for name in configs if (hint := adviser.on_git_config(name))}
    explained |= {name: hint for name in tracked if (hint := adviser.on_git_file(name))}
    yield from explained.values()
    if no_repository:
        yield adviser.on_no_repository()
    yield from (adviser.on(path) for path in paths if not any(name in path.name for name in explained))
