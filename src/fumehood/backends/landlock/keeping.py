"""Which promises the landlock back end keeps for a plan, and why it cannot keep the others."""

from fumehood.backends.landlock.rules import writable_folders
from fumehood.backends.local.forkserver import ForkServer
from fumehood.backends.local.limits import GET_A_CGROUP, limits_kept
from fumehood.backends.plan import Plan
from fumehood.hostpaths import within
from fumehood.promises import SWEPT, Keeping

_ALWAYS = {
    "FS-1": "Landlock",
    "FS-2": "Landlock, and a warden for modes, owners and times",
    "NET-1": "seccomp refuses every socket but a Unix one, and a warden makes those",
    "NET-4": "a warden makes each connection, and only within the grants",
    "NET-5": "it has no socket to ask with",
    "NET-6": "it has no network",
    "ENV-1": "a fork server started with an empty environment",
    "ENV-2": "descriptors closed before the set-up",
    "PRIV-1": "empty capability sets and no_new_privs",
    "PRIV-2": "a seccomp allow list",
    "PROC-1": "Landlock hides /proc, and a warden checks the target of each call",
    "PROC-2": "a warden that watches the owner",
    "STATE-1": "each sandbox is a fresh fork, used once",
    "STATE-2": "a Landlock domain and a warden of its own",
}
_USE_NATIVE = "The native back end keeps it: see `fumehood doctor`."
_NEVER = {
    "FS-3": "HOME and $TMPDIR are its own, but /tmp is refused, and none is noexec",
    "FS-6": "Landlock is the only layer",
    "FS-9": "there is no overlay without a mount namespace",
    "NET-2": "it has no loopback",
    "NET-3": "without a network namespace nothing leads connections to the proxy, so there is no network",
    "SEC-1": "only the proxy puts a secret in, and without a network namespace nothing reaches it",
    "SEC-2": "only the proxy takes a secret out of replies, and nothing reaches it",
}
_INSTALL_ELSEWHERE = "Install fumehood outside the workspace, as pipx and `uv tool` do."
_NO_CARVING = "Landlock cannot carve a path out of a writable folder"
_AS_ROOT = Keeping(
    "unkept",
    "without namespaces only root can work in root's folders, or reach a Python beneath one",
    "Run as an ordinary user, as with docker run --user, or give the workspace to one.",
)


def keeping(plan: Plan, server: ForkServer, stays_root: bool) -> dict[str, Keeping]:
    writable = writable_folders(plan)

    def apart(paths: tuple[str, ...], remedy: str = _USE_NATIVE) -> Keeping:
        if any(within(path, folder) or within(folder, path) for path in paths for folder in writable):
            return Keeping("unkept", _NO_CARVING, remedy)
        return Keeping("enforced", "no writable grant holds any")

    kept = {promise: Keeping("enforced", how) for promise, how in _ALWAYS.items()}
    kept |= {promise: Keeping("unkept", how, _USE_NATIVE) for promise, how in _NEVER.items()}
    kept["FS-4"] = apart(plan.hidden[1:])
    kept["FS-5"] = apart(plan.protected)
    kept["FS-10"] = apart(tuple(server.system.installation), _INSTALL_ELSEWHERE)
    kept["FS-7"] = apart(plan.guarded)
    kept["FS-8"] = SWEPT
    kept["AUD-3"] = apart(plan.hidden[:1], "Set FUMEHOOD_HOME to a folder outside the writable grants.")
    kept["PRIV-3"] = _AS_ROOT if stays_root else Keeping("enforced", "an ordinary user's id")
    kept |= limits_kept(plan, server.place)
    if plan.limits.processes and "pids" not in server.place.parents:
        kept["RES-5"] = Keeping("watched", "its threads are counted by polling", GET_A_CGROUP)
    if plan.limits.disk:
        kept["RES-6"] = Keeping("watched", "growth in its folders is polled", _USE_NATIVE)
    return kept
