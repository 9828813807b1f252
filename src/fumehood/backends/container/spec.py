"""What the engine is asked to make, and what the guest is told once it runs."""

import os
import sys
from typing import Any, NamedTuple

from fumehood.backends.container.mounts import KIT, View
from fumehood.backends.local.limits import scratch_size
from fumehood.backends.plan import HOME, Plan
from fumehood.policy.sections import ISOLATIONS
from fumehood.state import state_path

MOST_PORTS = 64
SETTINGS = ("passwd", "group", "hosts", "resolv.conf")
_SIXTEENTHS = {HOME: 8, "/tmp": 6, "/var/tmp": 1, "/dev/shm": 1}
"""An engine gives each place a tmpfs of its own, so they divide the limit."""
_GVISOR_THREADS, _GVISOR_MEMORY = 512, 32 << 20
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_PROXIES = [f"{scheme}_proxy" for scheme in ("http", "https", "ftp", "no")]
_BOOT = f"""import sys
if sys.version_info < (3, 11): sys.exit("its Python is " + sys.version.split()[0] + ", not 3.11 or later")
sys.path.insert(0, "{KIT}"); import fumehood; sys.path.append(sys.path.pop(0))
import fumehood.template.contained as m; m.main()"""


class Setting(NamedTuple):
    """All that is decided about one container."""

    plan: Plan
    image: dict[str, Any]
    runtime: str
    isolation: str
    apparmor: str | None
    ids: tuple[int, int]
    view: View

    @property
    def is_gvisor(self) -> bool:
        return self.isolation == ISOLATIONS[1]


def ports(plan: Plan) -> list[int]:
    spans = [span for rule in plan.rules for span in rule.ports]
    return sorted({80, 443}.union(*(range(low, high + 1) for low, high in spans))) if plan.networked else []


def container(setting: Setting, folder: str, is_podman: bool) -> dict[str, Any]:
    """`folder` is the host's, with the files of a `Berth`."""
    host = {
        "Runtime": setting.runtime,
        "AutoRemove": True,
        "ReadonlyRootfs": True,
        "CapDrop": ["ALL"],
        "SecurityOpt": ["no-new-privileges", *([f"apparmor={setting.apparmor}"] if setting.apparmor else [])],
        "NetworkMode": "none",
        "IpcMode": "private",
        "Init": False,
        "Sysctls": {
            "net.ipv4.ip_unprivileged_port_start": "0"
        },  # Of its own loopback: for DNS, and port 443.
        "LogConfig": {"Type": "none"},  # The stream holds all that the sandbox is sent and says.
        "Tmpfs": _scratch(setting, is_podman),
        "Mounts": _mounts(setting.view, folder),
    }
    return {
        "Image": setting.image["Id"],
        "Entrypoint": ["python3", "-IB", "-X", "utf8", "-c"],
        "Cmd": [_BOOT],
        "Env": [
            f"{name}=" for lower in _PROXIES for name in (lower, lower.upper())
        ],  # Podman passes its own.
        "User": "{}:{}".format(*setting.ids),
        "Hostname": "fumehood",
        "WorkingDir": "/",
        "Healthcheck": {"Test": ["NONE"]},
        "Labels": {"fumehood": str(os.getpid())},
        **dict.fromkeys(("OpenStdin", "StdinOnce", "AttachStdin", "AttachStdout", "AttachStderr"), True),
        "HostConfig": host | _limits(setting),
    }


def _limits(setting: Setting) -> dict[str, int]:
    """gVisor's own memory and threads are in the same cgroup, and it dies if it runs out of threads."""
    limits, asked = setting.plan.limits, {}
    if limits.memory:
        asked["Memory"] = asked["MemorySwap"] = limits.memory + _GVISOR_MEMORY * setting.is_gvisor
    if limits.cpus:
        asked |= {"CpuPeriod": 100_000, "CpuQuota": max(round(limits.cpus * 100_000), 1000)}
    if limits.processes:
        asked["PidsLimit"] = limits.processes * 4 + _GVISOR_THREADS if setting.is_gvisor else limits.processes
    return asked


def _scratch(setting: Setting, is_podman: bool) -> dict[str, str]:
    size = scratch_size(setting.plan.limits)[0]
    options = f"rw,nosuid,nodev,{'exec' if setting.plan.exec_tmp else 'noexec'},mode=1777"
    places = {
        place: options + f",size={max(size * share // 16, 4096)}" * bool(size)
        for place, share in _SIXTEENTHS.items()
    }
    places[HOME] = places[HOME].replace(
        "1777", "700," + ("U" if is_podman else "uid={},gid={}".format(*setting.ids))
    )
    volumes = setting.image["Config"].get("Volumes") or ()  # Each would be a writable folder with no limit.
    return {os.path.normpath(path): "ro" for path in volumes if path not in setting.view.binds} | places


def _mounts(view: View, folder: str) -> list[dict[str, object]]:
    mounts = [
        (f"{folder}/kit", KIT, False),
        *((f"{folder}/{name}", f"/etc/{name}", False) for name in SETTINGS),
        *((path, path, writable) for path, writable in view.binds.items()),
        *((f"{folder}/{'folder' if os.path.isdir(path) else 'file'}", path, False) for path in view.hidden),
    ]
    return [
        {"Type": "bind", "Source": source, "Target": target, "ReadOnly": not writable}
        for source, target, writable in mounts
    ]


def orders(setting: Setting, has_way_out: bool) -> dict[str, Any]:
    plan, limits = setting.plan, setting.plan.limits
    on_host_disk = any(writable for _, writable in plan.grants)
    rlimits = {"RLIMIT_CORE": 0}
    if sizes := [cap for cap in (limits.file_size, limits.disk if on_host_disk else None) if cap]:
        rlimits["RLIMIT_FSIZE"] = min(sizes)
    if limits.processes and setting.is_gvisor:
        rlimits["RLIMIT_NPROC"] = limits.processes
    of_the_image = dict(each.partition("=")[::2] for each in setting.image["Config"].get("Env") or ())
    own = {name: value for name, value in plan.environment if name not in plan.host_variables}
    return {
        "workspace": plan.workspace,
        "environment": {"PATH": _PATH} | of_the_image | own,
        "home": (HOME, plan.home),
        "preload": plan.preload,
        "uid": setting.ids[0],
        "is_gvisor": setting.is_gvisor,
        "ports": ports(plan) if has_way_out else [],
        "rlimits": rlimits,
        "filters": ["allowed", "everywhere", "confined", *["for root"] * (not os.geteuid())],
        **_from_this_kernel(setting),
    }


def _from_this_kernel(setting: Setting) -> dict[str, Any]:
    """Elsewhere the engine is in a VM, and the guest compiles its filters with the image's libseccomp."""
    if sys.platform != "linux":
        return {"programs": None, "host_boot": ""}
    from fumehood.linux import seccomp
    from fumehood.template.contained import boot_id

    host_boot = boot_id() if setting.isolation != ISOLATIONS[0] else ""
    return {"programs": seccomp.programs(state_path()), "host_boot": host_boot}
