"""The first process of a container: finish what the engine began, and become its supervisor.

Every step raises if it does not take, and then no workload ever runs.
"""

from __future__ import annotations

import _socket
import os
import pickle
import sys

from fumehood import wire
from fumehood.guest import files, names
from fumehood.guest.family import Census, mark_by_resident_set
from fumehood.guest.supervisor import Supervisor
from fumehood.guest.tunnel import Tunnel
from fumehood.linux import calls, seccomp
from fumehood.template import confine, warming
from fumehood.wire import dns
from fumehood.wire.strands import MAIN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_BOOT_ID = "/proc/sys/kernel/random/boot_id"
_PR_GET_NO_NEW_PRIVS = 39


def main() -> None:
    """A failure is told on stderr, which the caller reads."""
    try:
        orders = pickle.load(sys.stdin.buffer)  # From the caller, who sends no more until we are ready.
        _check(orders)
        ends, complaints = (os.dup(0), os.dup(1)), os.dup(2)
        os.dup2(os.open(os.devnull, os.O_RDWR), 0)
        os.dup2(0, 1)
        warming.preload(orders["preload"], "/tmp", complaints + 1)
        resolver = _socket.socket(_socket.AF_INET, _socket.SOCK_DGRAM)
        resolver.bind((dns.RESOLVER, 53))
        _confine(orders)
        files.furnish(*orders["home"])
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {error}")
    os.dup2(0, 2)
    os.close(complaints)
    warming.settle(cells=False)
    if orders["is_gvisor"]:
        mark_by_resident_set()
    ours, theirs = _socket.socketpair()
    guest = Supervisor(theirs.detach(), orders["environment"], orders["workspace"], Census())
    tunnel = Tunnel(guest.loop, ends, ours, orders["ports"])
    if orders["ports"]:
        guest.loop.watch(resolver.fileno(), lambda: tunnel.ask(resolver))
    else:
        guest.loop.watch(resolver.fileno(), lambda: names.refuse_lookup(guest, resolver.fileno()))
    os.write(ends[1], wire.frame(MAIN, wire.OPEN))
    try:
        guest.serve(after_turn=tunnel.flush)
    finally:
        os._exit(0)


def _check(orders: dict[str, Any]) -> None:
    """An engine may pass over a setting that it does not know, and a runtime may be other than its name."""
    with open("/proc/self/status") as file:
        status = dict(line.rstrip("\n").partition(":\t")[::2] for line in file)
    with open("/proc/net/dev") as file:
        routed = {line.partition(":")[0].strip() for line in file if ":" in line} & {"eth0", "tap0"}
    problems = {
        "it is not the first process of its own namespace": os.getpid() != 1,
        "it runs as another user": os.getuid() != orders["uid"],
        "it has capabilities": int(status["CapPrm"], 16),
        "it can gain privileges": not calls.prctl(_PR_GET_NO_NEW_PRIVS),
        "it has a network": routed,
        "it shares the host's kernel": orders["host_boot"] and orders["host_boot"] == boot_id(),
    }
    if found := [problem for problem, holds in problems.items() if holds]:
        raise RuntimeError(f"the container is not as it was ordered: {', and '.join(found)}")


def boot_id() -> str:
    try:
        with open(_BOOT_ID) as file:
            return file.read()
    except OSError:
        return ""


def _confine(orders: dict[str, Any]) -> None:
    filters = orders["programs"] or seccomp.programs(os.devnull)
    confine.set_limits(orders["rlimits"], 0)
    calls.prctl(calls.PR_SET_DUMPABLE, 0)  # The workload can neither trace us nor open our descriptors.
    for name in orders["filters"]:
        seccomp.attach(filters[name])
    calls.set_name(b"fumehood-guest")
