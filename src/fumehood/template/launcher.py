"""The launcher and the keeper: make the outer namespaces, start the fork server, and outlive it.

The launcher stays outside, with the caller's identity. It alone sees the host's files, so it lends the
granted ones as detached mounts. It watches the caller, and when that dies in any way it kills the keeper,
which takes every sandbox along, and removes their cgroups.
"""

from __future__ import annotations

import _socket
import gc
import marshal
import os
import select

from fumehood.linux import calls, landlock, seccomp
from fumehood.template import messages, root

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

LAUNCHER_FD, SERVER_FD = 3, 4


def main() -> NoReturn:
    os.closerange(SERVER_FD + 1, 2**31 - 1)
    os.chdir("/")
    calls.set_name(b"fumehood-launch")
    caller = _socket.socket(fileno=LAUNCHER_FD)
    os.set_inheritable(LAUNCHER_FD, False)
    config, (owner,) = messages.receive(caller)
    try:
        keeper = _start_keeper(caller, config)
        os.close(SERVER_FD)
        try:
            _lend_until_the_end(caller, [owner, os.pidfd_open(keeper)], config["host_id"])
        finally:
            os.kill(keeper, calls.SIGKILL)
            os.waitpid(keeper, 0)  # Returns when the last process of the namespace has gone.
    finally:
        _remove_cgroups(config["cgroups"])
    os._exit(0)


def _start_keeper(caller: _socket.socket, config: dict[str, Any]) -> int:
    host_id, step = config["host_id"], "filters"
    try:
        filters = seccomp.programs(config["cache"])
        step = "namespaces"
        wait, go = os.pipe()
        if host_id is not None:
            os.setgroups([])
        keeper = calls.clone(calls.CLONE_NEWUSER | calls.CLONE_NEWNS | calls.CLONE_NEWPID)
        if keeper == 0:
            os.close(go)
            caller.close()
            _keep(config, filters, wait)
        if host_id is None:
            _map_ids(keeper, (0, 0), (os.geteuid(), os.getegid()))
            # Only within the new user namespace may an ordinary user copy mounts.
            calls.setns(os.open(f"/proc/{keeper}/ns/user", os.O_RDONLY), calls.CLONE_NEWUSER)
            calls.unshare(calls.CLONE_NEWNS)
        else:
            _map_ids(keeper, (0, 0), (host_id, host_id))
        os.write(go, b"!")  # Stays open: its end tells the keeper that we died.
        return keeper
    except OSError as error:
        messages.send(_socket.socket(fileno=SERVER_FD), messages.failure(step, error))
        raise SystemExit(125) from None


def _map_ids(pid: int, inside: tuple[int, int], outside: tuple[int, int]) -> None:
    calls.write_file(f"/proc/{pid}/setgroups", "deny")
    calls.write_file(f"/proc/{pid}/uid_map", f"{inside[0]} {outside[0]} 1")
    calls.write_file(f"/proc/{pid}/gid_map", f"{inside[1]} {outside[1]} 1")


def _keep(config: dict[str, Any], filters: dict[str, bytes], lifeline: int) -> NoReturn:
    server, step = _socket.socket(fileno=SERVER_FD), "namespaces"
    try:
        if not os.read(lifeline, 1):
            os._exit(125)
        calls.mount("none", "/", flags=calls.MS_REC | calls.MS_PRIVATE)
        step = "root"
        trees = root.copy_trees(config["layout"])  # While we are still the caller, who may own the way there.
        os.setresgid(0, 0, 0)
        os.setresuid(0, 0, 0)
        calls.prctl(calls.PR_SET_PDEATHSIG, calls.SIGKILL)  # After the change of identity, which clears it.
        if select.select([lifeline], [], [], 0)[0]:
            os._exit(125)
        root.build(config["layout"], trees)
        step = "interpreter"
        with open(settings := os.memfd_create("settings", 0), "wb", closefd=False) as file:
            marshal.dump(config["server"] | {"filters": filters, "landlock": landlock.abi()}, file)
        # Executed from the read-only root, so that /proc/self/exe is no handle on the host's interpreter.
        os.posix_spawn(config["argv"][0], [*config["argv"], str(settings)], config["environment"])
    except BaseException as error:
        messages.fail(server, step, error)
    server.close()
    try:
        while True:
            os.wait()  # Sandboxes become ours if the fork server dies, and live on.
    finally:
        os._exit(0)


def _lend_until_the_end(caller: _socket.socket, endings: list[int], host_id: int | None) -> None:
    idmaps: dict[tuple[int, int], int] = {}
    gc.freeze()
    gc.enable()
    while select.select([LAUNCHER_FD, *endings], [], [])[0] == [LAUNCHER_FD]:
        trees: list[int] = []
        try:
            grants, _ = messages.receive(caller)
            try:
                for path, writable in grants:
                    trees.append(_lend(path, writable, host_id, idmaps))
                messages.send(caller, {}, trees)
            except OSError as error:
                messages.send(
                    caller, messages.failure("grants", error) | {"path": grants[len(trees) - len(grants)][0]}
                )
        except ConnectionError:
            return
        finally:
            for tree in trees:
                os.close(tree)


def _lend(path: str, writable: bool, host_id: int | None, idmaps: dict[tuple[int, int], int]) -> int:
    """The caller resolved `path`. A link on the way now was planted since, and is refused."""
    tree = root.copy_tree(path, root.WRITABLE if writable else root.READ_ONLY)
    try:
        found = os.fstat(tree)
        if found.st_mode & 0o170000 == 0o120000:
            raise OSError(40, os.strerror(40), path)  # ELOOP
        if host_id is not None:
            owner = found.st_uid, found.st_gid
            try:
                if owner not in idmaps:
                    idmaps[owner] = _idmap(owner, host_id)
                calls.mount_setattr(tree, calls.MOUNT_ATTR_IDMAP, user_namespace=idmaps[owner])
            except OSError:
                if writable:  # Otherwise the sandbox reads what any user may, which is less.
                    raise
        return tree
    except OSError:
        os.close(tree)
        raise


def _idmap(owner: tuple[int, int], host_id: int) -> int:
    """A user namespace through which the files of `owner` belong to root's unprivileged stand-in."""
    holder = calls.clone(calls.CLONE_NEWUSER)
    if holder == 0:
        calls.prctl(calls.PR_SET_PDEATHSIG, calls.SIGKILL)
        select.select([], [], [], 10)
        os._exit(0)
    try:
        _map_ids(holder, owner, (host_id, host_id))
        return os.open(f"/proc/{holder}/ns/user", os.O_RDONLY)
    finally:
        os.kill(holder, calls.SIGKILL)
        os.waitpid(holder, 0)


def _remove_cgroups(parents: list[str]) -> None:
    for parent in parents:
        for folder, _, _ in os.walk(parent, topdown=False):
            try:
                os.rmdir(folder)
            except OSError:
                continue  # The caller removed it meanwhile, or it is our own, which systemd removes.
