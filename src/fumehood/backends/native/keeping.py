"""Which promises the native back end keeps on this host, and by what means."""

from fumehood.backends.native.cgroups import Place
from fumehood.backends.plan import Plan
from fumehood.linux.access import LEAST_ABI
from fumehood.promises import Keeping

_ALWAYS = {
    promise: Keeping("enforced", how)
    for promise, how in {
        "FS-1": "a mount namespace that holds only the grants",
        "FS-2": "read-only mounts",
        "FS-3": "a tmpfs of its own",
        "FS-4": "mounts that cover them",
        "FS-5": "read-only mounts, with their parents pinned",
        "FS-7": "read-only mounts, with their parents pinned",
        "FS-9": "an overlay file system",
        "NET-1": "a network namespace with only loopback",
        "NET-2": "a network namespace",
        "ENV-1": "a template started with an empty environment",
        "ENV-2": "descriptors closed before the set-up",
        "PRIV-1": "a user namespace, empty capability sets and no_new_privs",
        "PRIV-2": "a seccomp allow list",
        "PRIV-3": "an id that owns nothing stands in for root",
        "PROC-1": "a PID namespace",
        "PROC-2": "a PID namespace, and a launcher that watches the owner",
        "STATE-1": "each sandbox is a fresh fork, used once",
        "AUD-1": "the action path",
        "AUD-2": "a keyed hash chain",
        "AUD-3": "a mount that covers it",
    }.items()
}
GET_A_CGROUP = (
    "For a kernel cap, run in a delegated cgroup v2: log in through systemd (loginctl enable-linger), set "
    "Delegate=yes in the service, or give the container a writable cgroup. Under cgroup v1, run as root."
)
_GET_THE_CPU_CONTROLLER = (
    f"{GET_A_CGROUP} For a user, systemd may also need Delegate=cpu memory pids in user@.service."
)
SWEPT = Keeping("watched", "the folders are swept after each command", "To prevent them, use --review.")
_NO_LANDLOCK = Keeping(
    "unkept",
    "the kernel has no Landlock, or only its first version",
    "Use Linux 5.19 or later, with landlock in the lsm= boot parameter.",
)


def keeping(plan: Plan, place: Place, landlock_abi: int) -> dict[str, Keeping]:
    kept = _ALWAYS | limits_kept(plan, place)
    kept["FS-6"] = (
        Keeping("enforced", f"Landlock ABI {landlock_abi}") if landlock_abi >= LEAST_ABI else _NO_LANDLOCK
    )
    kept["FS-8"] = SWEPT
    return kept


def limits_kept(plan: Plan, place: Place) -> dict[str, Keeping]:
    limits, cgroup, kept = plan.limits, Keeping("enforced", place.how), {}
    if limits.time:
        kept["RES-1"] = Keeping("enforced", "a timer inside, and another outside")
    if limits.cpu_time:
        kept["RES-2"] = Keeping(
            "watched", "CPU time is polled", "For a hard bound, use limits.time with limits.cpus."
        )
    if limits.cpus:
        kept["RES-3"] = cgroup if "cpu" in place.parents else _by_affinity(limits.cpus)
    if limits.memory:
        watched = Keeping("watched", "RLIMIT_DATA for each process, and the total is polled", GET_A_CGROUP)
        kept["RES-4"] = cgroup if "memory" in place.parents else watched
    if limits.processes:
        kept["RES-5"] = cgroup if "pids" in place.parents else Keeping("enforced", "RLIMIT_NPROC")
    if limits.disk and any(grant.writable for grant in plan.grants):
        remedy = "For a kernel cap, use a private workspace, or a file system with a quota."
        kept["RES-6"] = Keeping("watched", "growth in writable host folders is polled", remedy)
    elif limits.disk:
        kept["RES-6"] = Keeping("enforced", "the size of its tmpfs")
    if limits.file_size:
        kept["RES-7"] = Keeping("enforced", "RLIMIT_FSIZE")
    if limits.output:
        kept["RES-8"] = Keeping("enforced", "flow control, and a cap in the caller")
    if limits.lifetime:
        kept["RES-9"] = Keeping("enforced", "a timer outside")
    return kept


def _by_affinity(cpus: float) -> Keeping:
    if cpus == int(cpus):
        return Keeping("enforced", "CPU affinity, locked by seccomp")
    return Keeping("unkept", "without a cgroup only whole CPUs can be given", _GET_THE_CPU_CONTROLLER)
