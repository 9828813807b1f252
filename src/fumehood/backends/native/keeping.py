"""Which promises the native back end keeps on this host, and by what means."""

from fumehood.backends.local.cgroups import Place
from fumehood.backends.local.limits import limits_kept
from fumehood.backends.plan import Plan
from fumehood.linux.access import LEAST_ABI
from fumehood.promises import SWEPT, Keeping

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
        "FS-10": "read-only mounts, with their parents pinned",
        "NET-1": "a network namespace with only loopback",
        "NET-2": "a network namespace",
        "NET-3": "a proxy outside, which seccomp shows each connection",
        "NET-4": "mount and network namespaces",
        "NET-5": "a resolver of its own, which asks nobody",
        "NET-6": "the proxy resolves a name once, and dials the address that it judged",
        "SEC-1": "placeholders, which the proxy replaces",
        "SEC-2": "the proxy and the action path put the placeholder back",
        "ENV-1": "a template started with an empty environment",
        "ENV-2": "descriptors closed before the set-up",
        "PRIV-1": "a user namespace, empty capability sets and no_new_privs",
        "PRIV-2": "a seccomp allow list",
        "PRIV-3": "an id that owns nothing stands in for root",
        "PROC-1": "a PID namespace",
        "PROC-2": "a PID namespace, and a launcher that watches the owner",
        "STATE-1": "each sandbox is a fresh fork, used once",
        "STATE-2": "namespaces of its own",
        "AUD-3": "a mount that covers it",
    }.items()
}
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
