"""From a policy and a workspace to a plan: real paths, judged once, that a back end uses exactly as given."""

import os
import site
import sys
import warnings
from functools import lru_cache
from typing import NamedTuple

from fumehood import hostpaths
from fumehood.errors import FumehoodWarning, PolicyError, SandboxError
from fumehood.hostpaths import escaping_link, trace, within
from fumehood.policy import Limits, Policy, environment
from fumehood.policy.paths import absolute, denied_paths, denying
from fumehood.state import make_private, state_path

HOME = "/home/user"
_SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
_ENVIRONMENT = {
    "PATH": ":".join(dict.fromkeys([os.path.dirname(sys.executable or "/usr/bin/"), *_SYSTEM_PATH])),
    "HOME": HOME,
    "USER": "user",
    "LOGNAME": "user",
    "LANG": "C.UTF-8",
}


class Grant(NamedTuple):
    path: str
    writable: bool


class Plan(NamedTuple):
    workspace: str
    """Where commands start, as the sandbox sees it."""
    environment: tuple[tuple[str, str], ...]
    limits: Limits
    exec_tmp: bool
    preload: tuple[str, ...]
    grants: tuple[Grant, ...] = ()
    links: tuple[tuple[str, str], ...] = ()
    """The host's links through which the grants were named, so that those names work inside too."""
    hidden: tuple[str, ...] = ()
    protected: tuple[str, ...] = ()
    """Files, folders and links that stay as they are, even within a writable grant."""


def make_plan(policy: Policy, workspace: str | None, preload: tuple[str, ...]) -> Plan:
    variables = _ENVIRONMENT | environment(policy, os.environ)
    files = policy.files
    plan = Plan(workspace or HOME, tuple(variables.items()), policy.limits, files.exec_tmp, preload)
    if not (workspace or files.read or files.write or files.deny or _always_visible(state_path())):
        return plan
    try:
        make_private(state_path())  # It must exist now, or a grant of its parent would show it later.
        state, state_links = trace(state_path())
        grants, links = _grants(policy, workspace, state)
        real_workspace = trace(workspace)[0] if workspace else HOME
    except OSError as error:
        raise SandboxError(
            f"cannot prepare {error.filename or 'the sandbox'}: {error.strerror or error}"
        ) from None
    visible = [*(grant.path for grant in grants), *_system_folders()]
    denied = [path for path in denied_paths(files, real_workspace, visible) if not os.path.islink(path)]
    sources = [
        path for real, way in map(trace, policy.sources) for path in (real, *way) if os.path.lexists(path)
    ]
    return plan._replace(
        workspace=real_workspace,
        grants=tuple(grants),
        links=tuple(links.items()),
        hidden=(state, *denied),
        protected=(*sources, *state_links),
    )


def make_missing_folders(plan: Plan) -> None:
    """A writable grant that does not exist is made, once the start is on record."""
    for path, writable in plan.grants:
        try:
            if writable and not os.path.exists(path):
                os.makedirs(path, exist_ok=True)
        except OSError as error:
            raise SandboxError(f"cannot make the granted folder {path}: {error.strerror}") from None


def _system_folders() -> list[str]:
    """Those of which every sandbox sees all or a part."""
    folders = {
        "/usr",
        "/etc",
        "/lib",
        "/nix/store",
        sys.prefix,
        sys.base_prefix,
        os.path.dirname(hostpaths.__file__),
    }
    return [
        os.path.realpath(folder) for folder in folders | set(site.getsitepackages([site.USER_BASE or "/usr"]))
    ]


@lru_cache(maxsize=4)
def _always_visible(path: str) -> bool:
    return any(within(os.path.realpath(path), folder) for folder in _system_folders())


class _Wish(NamedTuple):
    key: str
    named: str
    writable: bool
    real: str
    links: dict[str, str]


def _grants(policy: Policy, workspace: str | None, state: str) -> tuple[list[Grant], dict[str, str]]:
    wishes = _wishes(policy, workspace)
    base = wishes[0].real if workspace else HOME
    # A cloned repository brings its own links, so even a read-only workspace is not trusted.
    hostile = [wish.real for wish in wishes if wish.writable or wish.key == "workspace"]
    grants: set[Grant] = set()
    links: dict[str, str] = {}
    for wish in wishes:
        if link := escaping_link(wish.real, wish.links, hostile):
            raise PolicyError(
                f"{wish.key}: {wish.named} leads to {wish.real!r} through the link {link!r}, which a "
                "workload could have made. If that is what you mean to grant, name the real path."
            )
        if within(wish.real, state):
            raise PolicyError(
                f"{wish.key}: {wish.named} is in fumehood's state folder, which no sandbox may see"
            )
        if _obtainable(policy, wish, base):
            grants.add(Grant(wish.real, wish.writable))
            links |= wish.links
    return sorted(grant for grant in grants if not any(_implies(other, grant) for other in grants)), links


def _wishes(policy: Policy, workspace: str | None) -> list[_Wish]:
    wishes = []
    if workspace:
        if not os.path.isdir(workspace):
            problem = "is not a folder" if os.path.exists(workspace) else "does not exist"
            raise SandboxError(f"the workspace {workspace} {problem}")
        wishes.append(_Wish("workspace", workspace, policy.files.workspace == "write", *trace(workspace)))
    for key, entries in (("files.read", policy.files.read), ("files.write", policy.files.write)):
        for entry in entries:
            if workspace or entry.startswith(("/", "~")):  # Otherwise it lies in the private workspace.
                named = absolute(entry, wishes[0].real if workspace else "/")
                wishes.append(_Wish(key, named, key == "files.write", *trace(named)))
    return wishes


def _obtainable(policy: Policy, wish: _Wish, workspace: str) -> bool:
    if entry := denying(policy.files, wish.real, workspace) or denying(policy.files, wish.named, workspace):
        problem = f"{wish.key}: {wish.named} is not granted, because files.deny has {entry!r}"
        if wish.key == "workspace":
            raise PolicyError(problem)
    elif wish.writable or os.path.exists(wish.real):
        return True
    else:
        problem = f"{wish.key}: {wish.named} does not exist, so it is not granted"
    warnings.warn(problem, FumehoodWarning, stacklevel=1)
    return False


def _implies(wider: Grant, grant: Grant) -> bool:
    return wider != grant and within(grant.path, wider.path) and wider.writable >= grant.writable
