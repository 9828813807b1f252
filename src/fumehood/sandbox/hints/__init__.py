"""Turn a workload's complaint into the change of policy that would help, wherever that can be known.

`complaints` reads the text, `host` looks up the paths in it, and `advice` words the remedy. A workload can
say anything, and a hint goes back both to it and to a person who may paste it into a shell. So the work and
the count are bounded, and no hint leads towards a credential.
"""

from collections.abc import Iterator
from itertools import islice

from fumehood.backends.plan import Plan
from fumehood.policy import Policy
from fumehood.sandbox.hints import complaints

_MOST_PATHS, _MOST_HINTS, _LONGEST_HINT = 16, 3, 1500
_NO_NETWORK = "the sandbox has no network, and no policy can grant one; fetch what it needs from outside"


def hints(policy: Policy, plan: Plan, complaint: str, cwd: str, failed: bool) -> list[str]:
    """`complaint` is the end of what the workload said, and hostile."""
    found = dict.fromkeys(_advice(policy, plan, complaints.plain(complaint), cwd, failed))
    return [hint for hint in found if hint and len(hint) <= _LONGEST_HINT][:_MOST_HINTS]


def _advice(policy: Policy, plan: Plan, text: str, cwd: str, failed: bool) -> Iterator[str | None]:
    if failed and complaints.lacks_the_network(text):
        yield _NO_NETWORK
    configs = complaints.unwritten_git_configs(text)[-_MOST_HINTS:]
    paths = list(islice(dict.fromkeys(complaints.complaints(text)), _MOST_PATHS)) if failed else []
    no_repository = failed and complaints.lacks_a_repository(text)
    if not (configs or paths or no_repository):
        return
    from fumehood.sandbox.hints.advice import Adviser  # Most failures never need it.

    adviser = Adviser(policy, plan, cwd)
    explained = {name: hint for name in configs if (hint := adviser.on_git_config(name))}
    yield from explained.values()
    if no_repository:
        yield adviser.on_no_repository()
    yield from (adviser.on(path) for path in paths if not any(name in path.name for name in explained))
