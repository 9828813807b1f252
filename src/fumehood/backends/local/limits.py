"""How each limit is kept on this host: by a cgroup where there is one, and otherwise by what is left."""

import math

from fumehood.backends.local.cgroups import Place
from fumehood.backends.plan import Plan
from fumehood.policy import Limits
from fumehood.promises import Keeping

GET_A_CGROUP = (
    "For a kernel cap, run in a delegated cgroup v2: log in through systemd (loginctl enable-linger), set "
    "Delegate=yes in the service, or give the container a writable cgroup. Under cgroup v1, run as root."
)
_GET_THE_CPU_CONTROLLER = (
    f"{GET_A_CGROUP} For a user, systemd may also need Delegate=cpu memory pids in user@.service."
)


def fallbacks(
    limits: Limits, place: Place, on_host_disk: bool, as_root: bool
) -> tuple[dict[str, int], list[str], int]:
    """The rlimits, the filters and the number of cores that do what no cgroup or mount does."""
    rlimits, filters, cpus = {"RLIMIT_CORE": 0}, ["confined"], 0
    # No one file can outgrow the disk limit, so that part of it is a hard cap in host folders too.
    if sizes := [cap for cap in (limits.file_size, limits.disk if on_host_disk else None) if cap]:
        rlimits["RLIMIT_FSIZE"] = min(sizes)
    if as_root:
        filters.append("for root")
    if limits.processes and "pids" not in place.parents:
        rlimits["RLIMIT_NPROC"] = limits.processes
    if limits.memory and "memory" not in place.parents:
        rlimits["RLIMIT_DATA"] = limits.memory  # RLIMIT_AS would kill Node and Java as they start.
        filters.append("watched memory")
    if limits.cpus and "cpu" not in place.parents:
        cpus = math.ceil(limits.cpus)
        filters.append("pinned cpus")
    return rlimits, filters, cpus


def scratch_size(limits: Limits) -> tuple[int, str]:
    """Its size, and the limit that sets it. Scratch files are memory, and must leave room to remove them."""
    sizes = [(limits.disk or 0, "disk"), ((limits.memory or 0) * 3 // 4, "memory")]
    return min((size for size in sizes if size[0]), default=(0, "disk"))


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
