"""What everyday tools need where a file that is not granted is refused, rather than absent.

Most carry on past a missing settings file, and give up at one that they cannot read. So a harmless one is
granted, and the tool is steered away from one that may hold a password.
"""

import os
from functools import cache, lru_cache

from fumehood.backends.home import Entry
from fumehood.backends.plan import Plan
from fumehood.backends.repository import read
from fumehood.backends.toolchains import names_in, which
from fumehood.hostpaths import within

_BASHRC = "/etc/bash.bashrc"
_NO_GIT_SETTINGS = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
_JAVA = "JAVA_TOOL_OPTIONS"


@cache
def settings() -> list[str]:
    """The files to grant. People put tokens and a proxy's password in bash's, which as shipped has none."""
    names = names_in("/etc")
    harmless = ["debian_version", "inputrc", *(name for name in names if name.endswith("-release"))]
    harmless += (f"{name}/sitecustomize.py" for name in names if name.startswith("python3"))
    found = [path for name in harmless if os.path.isfile(path := f"/etc/{name}")]
    bashrc = read(_BASHRC)
    is_plain = bashrc and not any(sign in bashrc for sign in (b"export", b"declare -x", b"://"))
    return [*found, _BASHRC] if is_plain else found


def steer(plan: Plan, environment: dict[str, str], scratch: str) -> tuple[dict[str, str], list[Entry]]:
    """The whole environment, and what to make in `scratch`/maven, named from HOME."""
    environment = _NO_GIT_SETTINGS | environment
    has_java, maven = _java_tools(environment.get("PATH", ""))
    if not (has_java or "JAVA_HOME" in environment) or environment.get(_JAVA) == "":
        return environment, []
    # Java asks /etc/passwd and assumes /tmp. Every way to tell all JVMs otherwise prints a line.
    told = {"java.io.tmpdir": f"{scratch}/tmp", "user.home": f"{scratch}/home", "user.name": "user"}
    entries: list[Entry] = []
    if maven and not any(within(os.path.realpath(f"{maven}/settings.xml"), path) for path, _ in plan.grants):
        told["maven.conf"] = f"{scratch}/maven"
        entries.append(("../maven/logging", "link", f"{maven}/logging"))
    options = [*(f"-D{name}={value}" for name, value in told.items()), environment.get(_JAVA, "")]
    return environment | {_JAVA: " ".join(options).rstrip()}, entries


@lru_cache(maxsize=4)
def _java_tools(path: str) -> tuple[bool, str | None]:
    """Whether there is a Java, and Maven's folder of settings."""
    folders = [folder for folder in path.split(":") if folder.startswith("/")]
    mvn = which("mvn", folders)
    conf = mvn and os.path.dirname(os.path.dirname(os.path.realpath(mvn))) + "/conf"
    return bool(which("java", folders)), conf if conf and os.path.isdir(f"{conf}/logging") else None
