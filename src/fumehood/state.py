"""Where fumehood keeps what outlasts a process: the audit log, its key and compiled filters."""

import os


def state_path() -> str:
    """`$FUMEHOOD_HOME`, else the XDG state folder. It may not exist yet."""
    if named := os.environ.get("FUMEHOOD_HOME"):
        return os.path.abspath(os.path.expanduser(named))
    base = os.environ.get("XDG_STATE_HOME", "")
    return os.path.join(base if os.path.isabs(base) else os.path.expanduser("~/.local/state"), "fumehood")


def make_private(folder: str) -> None:
    """Create the folder, or take over an existing one of this user's, with mode 0700."""
    os.makedirs(folder, 0o700, exist_ok=True)
    found = os.stat(folder)
    if found.st_uid != os.geteuid() or found.st_mode & 0o1000:
        raise PermissionError(f"{folder} is shared or belongs to another user")
    if found.st_mode & 0o077:
        os.chmod(folder, 0o700)
