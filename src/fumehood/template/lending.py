"""Lend host folders to a sandbox, as detached mounts. Only the launcher can: it alone sees the host."""

import os
import select

from fumehood.linux import calls
from fumehood.template import root


class Lender:
    def __init__(self, host_id: int | None) -> None:
        """`host_id` is who root's workloads are on the host."""
        self._host_id = host_id
        self._idmaps: dict[tuple[int, int], int] = {}

    def lend(self, path: str, writable: bool, overlay: str | None) -> int:
        return self._overlaid(path, overlay) if overlay else self._copy(path, writable)

    def _copy(self, path: str, writable: bool) -> int:
        """The caller resolved `path`. A link on the way now was planted since, and is refused."""
        tree = root.copy_tree(path, root.WRITABLE if writable else root.READ_ONLY)
        try:
            found = os.fstat(tree)
            if found.st_mode & 0o170000 == 0o120000:
                raise OSError(40, os.strerror(40), path)  # ELOOP
            if self._host_id is not None:
                try:
                    idmap = self._idmap((found.st_uid, found.st_gid), self._host_id)
                    calls.mount_setattr(tree, calls.MOUNT_ATTR_IDMAP, user_namespace=idmap)
                except OSError:
                    if writable:  # Otherwise the sandbox reads what any user may, which is less.
                        raise
            return tree
        except OSError:
            os.close(tree)
            raise

    def _overlaid(self, path: str, store: str) -> int:
        """Put together in a mount namespace that lasts for this call, under names that need no escaping."""
        trees = [os.open("/proc/self/ns/mnt", os.O_RDONLY)]
        try:
            trees.append(self._copy(path, writable=self._host_id is not None))  # Root's must be idmapped.
            trees.append(self._copy(os.path.realpath(store), writable=True))
            calls.unshare(calls.CLONE_NEWNS)
            calls.mount("none", "/", flags=calls.MS_REC | calls.MS_PRIVATE)
            calls.mount("layers", "/dev", "tmpfs")
            os.chdir("/dev")
            for name, tree in (("lower", trees[1]), ("store", trees[2])):
                os.mkdir(name)
                trees.append(target := calls.open_exactly(name))
                calls.move_mount(tree, target)
            os.mkdir("merged")
            layers = "lowerdir=lower,upperdir=store/upper,workdir=store/work,userxattr,index=off"
            if self._host_id is not None:  # An overlay acts as whoever mounted it, and root is not mapped.
                calls.act_on_files_as(self._host_id)
            calls.mount("review", "merged", "overlay", options=layers)
            if os.statvfs("merged").f_flag & os.ST_RDONLY:
                raise OSError(30, os.strerror(30))  # EROFS, which the kernel falls back to in silence.
            return root.copy_tree("merged", root.WRITABLE)
        finally:
            if self._host_id is not None:
                calls.act_on_files_as(0)
            calls.setns(trees[0], calls.CLONE_NEWNS)
            for fd in trees:
                os.close(fd)

    def _idmap(self, owner: tuple[int, int], host_id: int) -> int:
        """A user namespace through which the files of `owner` belong to root's unprivileged stand-in."""
        if owner in self._idmaps:
            return self._idmaps[owner]
        holder = calls.clone(calls.CLONE_NEWUSER)
        if holder == 0:
            calls.prctl(calls.PR_SET_PDEATHSIG, calls.SIGKILL)
            select.select([], [], [], 10)
            os._exit(0)
        try:
            map_ids(holder, owner, (host_id, host_id))
            return self._idmaps.setdefault(owner, os.open(f"/proc/{holder}/ns/user", os.O_RDONLY))
        finally:
            os.kill(holder, calls.SIGKILL)
            os.waitpid(holder, 0)


def map_ids(pid: int, inside: tuple[int, int], outside: tuple[int, int]) -> None:
    calls.write_file(f"/proc/{pid}/setgroups", "deny")
    calls.write_file(f"/proc/{pid}/uid_map", f"{inside[0]} {outside[0]} 1")
    calls.write_file(f"/proc/{pid}/gid_map", f"{inside[1]} {outside[1]} 1")
