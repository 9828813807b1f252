"""For root: run Python as an ordinary user. Usage: python tests/as_user.py ARGUMENT...

Root's Python and checkout often lie in a folder that is closed to others. In a private mount namespace each
such folder is covered by an open one that holds only what we need, so nothing on the host changes.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from fumehood.linux import calls

USER = 65534


def open_the_way_to(paths):
    calls.unshare(calls.CLONE_NEWNS)
    calls.mount("none", "/", flags=calls.MS_REC | calls.MS_PRIVATE)
    closed = {}
    for path in sorted(paths):
        if folder := next((p for p in reversed(path.parents) if not p.stat().st_mode & 0o001), None):
            closed.setdefault(folder, {})[path] = calls.open_tree(os.open(path, os.O_PATH))
    for folder, trees in closed.items():
        calls.mount("open", str(folder), "tmpfs", options="mode=755")
        for path, tree in trees.items():
            if not path.exists():
                path.mkdir(parents=True)
                calls.move_mount(tree, os.open(path, os.O_PATH))


def main():
    os.umask(0o022)
    open_the_way_to({Path(path).resolve() for path in (sys.prefix, sys.base_prefix, os.getcwd())})
    with tempfile.TemporaryDirectory(prefix="fumehood-user-") as scratch:
        for folder in (scratch, home := f"{scratch}/home", temporary := f"{scratch}/tmp"):
            os.makedirs(folder, exist_ok=True)
            os.chown(folder, USER, USER)
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "FUME"))
        }
        environment |= {"HOME": home, "TMPDIR": temporary, "USER": "nobody", "LOGNAME": "nobody"}
        environment["HYPOTHESIS_STORAGE_DIRECTORY"] = f"{home}/hypothesis"
        command = [sys.executable, *sys.argv[1:]]
        return subprocess.call(command, env=environment, user=USER, group=USER, extra_groups=[])


if __name__ == "__main__":
    sys.exit(main())
