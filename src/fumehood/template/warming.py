"""Make an interpreter worth forking: import once, and check that nothing would be shared by mistake."""

import gc
import os
import sys

from fumehood.linux.signals import signal


def add_sites(folders: list[str]) -> None:
    for folder in folders:
        __import__("site").addsitedir(folder)


def preload(modules: list[str], scratch: str, last_descriptor: int) -> None:
    """Imports may write caches, into a folder that is gone before the first sandbox."""
    os.environ.update(HOME=scratch, TMPDIR=scratch)
    for module in modules:
        __import__(module)
    if len(os.listdir("/proc/self/task")) > 1:
        raise RuntimeError("the import started a thread, and a process with threads cannot be forked safely")
    for name in os.listdir("/proc/self/fd"):
        if int(name) > last_descriptor and os.access(link := f"/proc/self/fd/{name}", os.F_OK):
            raise RuntimeError(f"the import keeps {os.readlink(link)} open for all to share")
    os.environ.clear()
    sys.stdout.flush()
    sys.stderr.flush()


def settle(cells: bool) -> None:
    if cells:
        from fumehood.guest.interpreter import kernel

        kernel.rehearse()
    gc.enable()
    gc.freeze()  # A collection in a child would copy every shared page.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel reaps; the caller waits on a pidfd.
