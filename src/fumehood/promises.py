"""The numbered promises, and what is not promised.

Back ends, `doctor`, `verify`, `explain`, `accept_unenforced` and the manual all derive from these two tables.
"""

from typing import Literal, NamedTuple


class Promise(NamedTuple):
    id: str
    text: str
    core: bool = False
    """Always required, and no policy can waive it."""
    asked_by: tuple[str, ...] = ()
    """Required once a policy states one of these keys."""
    by_default: bool = False
    """Required unless waived."""
    only_with: Literal["review", "network", "secrets", None] = None
    """It bears only on a sandbox that has this."""


class Keeping(NamedTuple):
    """How a back end keeps one promise on this host."""

    level: Literal["enforced", "watched", "unkept"]
    how: str
    remedy: str = ""


SWEPT = Keeping("watched", "the folders are swept after each command", "To prevent them, use --review.")
"""How FS-8 is kept, whatever the back end."""
ON_THE_HOST = dict.fromkeys(("GATE-1", "GATE-2", "GATE-3", "GATE-4"), Keeping("enforced", "the gate")) | {
    "AUD-1": Keeping("enforced", "the action path"),
    "AUD-2": Keeping("enforced", "a keyed hash chain"),
}
"""These are kept above every back end, so none declares them."""

_PROTECT = ("files.protect",)
_TABLE = (
    Promise("FS-1", "A file outside the grants cannot be read.", core=True),
    Promise("FS-2", "A file outside the writable grants cannot be changed.", core=True),
    Promise("FS-3", "/tmp, /dev/shm and HOME are private to the sandbox.", asked_by=("files.exec_tmp",)),
    Promise(
        "FS-4", "Host files that match files.deny at the start are hidden.", False, ("files.deny",), True
    ),
    Promise("FS-5", "The policy's files cannot be changed."),
    Promise("FS-6", "Landlock holds the grants as a second layer, behind the mounts."),
    Promise("FS-7", "Existing files that the host executes cannot be changed.", asked_by=_PROTECT),
    Promise("FS-8", "New files that the host would execute are quarantined.", asked_by=_PROTECT),
    Promise(
        "FS-9", "Under review, the workspace is unchanged until the user applies.", True, only_with="review"
    ),
    Promise("FS-10", "fumehood's installation and its Python cannot be changed.", by_default=True),
    Promise("NET-1", "No address outside the sandbox can be reached unless the policy allows it.", core=True),
    Promise("NET-2", "Loopback is private to the sandbox."),
    Promise(
        "NET-3",
        "Every program reaches what the policy allows, under its rules.",
        by_default=True,
        only_with="network",
    ),
    Promise("NET-4", "No Unix socket outside the grants can be reached.", core=True),
    Promise("NET-5", "A name that the policy does not allow is never looked up.", core=True),
    Promise(
        "NET-6",
        "A private address is reached only if the policy names or pins it.",
        True,
        only_with="network",
    ),
    Promise(
        "SEC-1",
        "A secret's value never enters, and goes only to its hosts.",
        by_default=True,
        only_with="secrets",
    ),
    Promise(
        "SEC-2",
        "A secret's value is removed from replies, results and the audit log.",
        by_default=True,
        only_with="secrets",
    ),
    Promise("ENV-1", "No host variable enters unless the policy passes it.", core=True),
    Promise("ENV-2", "No host descriptor is inherited.", core=True),
    Promise("PRIV-1", "The workload has no capability, and gains none.", core=True),
    Promise("PRIV-2", "Only the listed system calls reach the kernel.", core=True),
    Promise("PRIV-3", "The workload is never the host's root.", by_default=True),
    Promise("PROC-1", "Processes outside the sandbox cannot be inspected or signalled."),
    Promise("PROC-2", "A sandbox ends when it is closed or its owner dies."),
    Promise("RES-1", "A command or cell ends at its time limit.", asked_by=("limits.time",)),
    Promise("RES-2", "A command or cell ends at its CPU time limit.", asked_by=("limits.cpu_time",)),
    Promise("RES-3", "A sandbox gets no more than its share of CPUs.", asked_by=("limits.cpus",)),
    Promise("RES-4", "A sandbox stays within its memory limit.", asked_by=("limits.memory",)),
    Promise("RES-5", "A sandbox stays within its process limit.", asked_by=("limits.processes",)),
    Promise("RES-6", "A sandbox stays within its disk limit.", asked_by=("limits.disk",)),
    Promise("RES-7", "No file grows past the file size limit.", asked_by=("limits.file_size",)),
    Promise("RES-8", "The caller holds no more output than the limit.", asked_by=("limits.output",)),
    Promise("RES-9", "A sandbox ends when its lifetime is over.", asked_by=("limits.lifetime",)),
    Promise("STATE-1", "Nothing passes from one sandbox to the next, except through a shared grant."),
    Promise("STATE-2", "A sandbox cannot read, signal or connect to another, except through a shared grant."),
    Promise("GATE-1", "A command, cell or tool call that the policy denies does not start.", core=True),
    Promise("GATE-2", "What needs approval runs only on a yes, once, and as it was shown.", core=True),
    Promise(
        "GATE-3", "After untrusted input, a tool sends unasked only to a vouched-for destination.", core=True
    ),
    Promise("GATE-4", "A stop ends the sandboxes that it covers, and refuses new actions.", core=True),
    Promise("AUD-1", "An action is recorded before it starts, or it does not start.", core=True),
    Promise("AUD-2", "An edited, removed or reordered audit record is detected.", core=True),
    Promise("AUD-3", "No sandbox can see fumehood's state folder.", core=True),
)
PROMISES = {promise.id: promise for promise in _TABLE}

NOT_PROMISED = {
    "A shared kernel": "A kernel flaw within the allowed system calls can break every promise, "
    "unless `isolation` asks for a second kernel.",
    "Side channels": "Timing, load and the totals in /proc/meminfo can tell of the host and of other "
    "sandboxes, and mount tables show the host paths of grants.",
    "Allowed hosts": "An allowed host can be sent anything that the workload can read.",
    "Forked siblings": "Sandboxes from one template share a hash seed, an address layout and whatever a "
    "preloaded module made as it was imported.",
    "Grants": "What a grant holds is granted. That includes a Unix socket in it, even a read-only one, and a "
    "second hard link to a denied file.",
    "Command rules": "They judge the command that is submitted, not what it goes on to start.",
    "Results": "A result is the workload's own word, and its text can carry instructions to a model.",
}
