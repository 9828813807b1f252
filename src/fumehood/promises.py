"""The numbered promises: the one table that back ends, `doctor`, policies, docs and tests refer to.

A core promise is always required and cannot be waived. Any other is required once a policy states one of
the keys in `asked_by`, or `by_default`, and `accept_unenforced` can waive it.
"""

from typing import Literal, NamedTuple


class Promise(NamedTuple):
    id: str
    text: str
    core: bool = False
    asked_by: tuple[str, ...] = ()
    by_default: bool = False


class Keeping(NamedTuple):
    """How a back end keeps one promise on this host."""

    level: Literal["enforced", "watched", "unkept"]
    how: str
    remedy: str = ""


SWEPT = Keeping("watched", "the folders are swept after each command", "To prevent them, use --review.")
"""How FS-8 is kept, whatever the back end."""

_TABLE = (
    Promise("FS-1", "A file outside the grants cannot be read.", core=True),
    Promise("FS-2", "A file outside the writable grants cannot be changed.", core=True),
    Promise("FS-3", "/tmp, /dev/shm and HOME are private to the sandbox.", asked_by=("files.exec_tmp",)),
    Promise(
        "FS-4", "Host files that match files.deny at the start are hidden.", False, ("files.deny",), True
    ),
    Promise("FS-5", "The policy's files cannot be changed."),
    Promise("FS-6", "Landlock holds the grants as a second layer, behind the mounts."),
    Promise("FS-7", "Existing files that the host executes cannot be changed.", asked_by=("files.protect",)),
    Promise("FS-8", "New ones are quarantined when the command ends.", asked_by=("files.protect",)),
    Promise("FS-9", "Under review, the workspace is unchanged until the user applies."),
    Promise("FS-10", "fumehood's installation and its Python cannot be changed.", by_default=True),
    Promise("NET-1", "No address outside the sandbox can be reached unless the policy allows it.", core=True),
    Promise("NET-2", "Loopback is private to the sandbox."),
    Promise("NET-3", "Every program reaches what the policy allows, under its rules.", by_default=True),
    Promise("SEC-1", "A secret's value never enters, and goes only to its hosts.", by_default=True),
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
    Promise("STATE-1", "Nothing passes from one sandbox to another, except through a shared grant."),
    Promise("AUD-1", "An action is recorded before it starts, or it does not start.", core=True),
    Promise("AUD-2", "An edited, removed or reordered audit record is detected.", core=True),
    Promise("AUD-3", "No sandbox can see fumehood's state folder.", core=True),
)

REVIEW = "FS-9"
"""It bears only on a sandbox under review, and there it is as a core promise."""
PROMISES = {promise.id: promise for promise in _TABLE}
