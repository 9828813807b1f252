"""Runs in the guest, as root: start the probe in each setting, and print each finding on a `REPORT` line."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

TOP = Path("/sys/fs/cgroup")
OWN = TOP / "system.slice/scenarios.service"
OURS = re.compile(r"/fumehood-\d+-")
WITH_A_PARENT = ["sh", "-c", '"$@"; exit', "sh"]


def service(*options, beside=()):
    return ["systemd-run", "--quiet", "--wait", "--pipe", "--collect", *options, *beside]


def container(*, beside=()):
    """A fresh cgroup at the root of a cgroup namespace, and no sign of systemd."""
    (folder := OWN / os.urandom(4).hex()).mkdir()
    enter = 'echo 0 > "$0/cgroup.procs" && exec unshare --cgroup --mount "$@"'
    mount = 'mount -t tmpfs run /run && umount "$0" && mount -t cgroup2 cgroup2 "$0" && exec "$@"'
    return ["sh", "-c", enter, folder, "sh", "-c", mount, TOP, *beside]


SCENARIOS = {
    # A name that looks like one of ours does not make the service's cgroup ours.
    "root": lambda: service(f"--unit=fumehood-api-{os.urandom(4).hex()}"),
    "login": partial(service, "--uid=user", "-pPAMName=runuser-l"),
    "delegated": partial(service, "--uid=loner", "-pDelegate=yes"),
    "delegated-shared": partial(service, "--uid=loner", "-pDelegate=yes", beside=WITH_A_PARENT),
    "container": container,
    "container-shared": partial(container, beside=WITH_A_PARENT),
    "no-cgroup": partial(service, "--uid=loner"),
}


def start(scenario, *arguments):
    state = f"FUMEHOOD_HOME=/tmp/state-{scenario}"
    command = [*SCENARIOS[scenario](), "env", state, sys.executable, "-u", "-X", "faulthandler", *arguments]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)


def cgroups():
    """Those made for a template, whether in a scope or not. The leaf that holds the caller is not one."""
    folders = (folder for folder, _, _ in os.walk(TOP))
    return {f for f in folders if OURS.search(f)}


def left_since(before):
    give_up = time.monotonic() + 20
    while (left := cgroups() - before) and time.monotonic() < give_up:
        time.sleep(0.1)
    return sorted(left)


def examine(scenario):
    before = cgroups()
    with start(scenario, "-m", "fumehood", "doctor", "--json") as doctor:
        yield "doctor", json.load(doctor.stdout)
    with start(scenario, "/opt/probe.py") as probe:
        yield from map(json.loads, probe.stdout)
    yield "exit", {"status": probe.returncode, "left": left_since(before)}
    with start(scenario, "/opt/probe.py", "linger") as owner:
        pid = int(owner.stdout.readline())
        held = sorted(cgroups() - before)
        os.kill(pid, signal.SIGKILL)
    yield "kill", {"held": held, "left": left_since(before)}


def main():
    (OWN / "main").mkdir()
    (OWN / "main/cgroup.procs").write_text("0")
    (OWN / "cgroup.subtree_control").write_text("+memory +pids +cpu")
    for scenario in os.environ["SCENARIOS"].split(","):
        try:
            for topic, found in examine(scenario):
                print("\nREPORT", json.dumps([scenario, topic, found]))
        except ValueError as error:
            print(f"{scenario} ended early: {error}")


if __name__ == "__main__":
    main()
