"""What PATH leads to, so that a developer's tools work with no configuration."""

import os
import sys

_SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
PLAIN_PATH = ":".join(dict.fromkeys([os.path.dirname(sys.executable or "/usr/bin/"), *_SYSTEM_PATH]))


def find_toolchains(hostile: tuple[str, ...]) -> tuple[tuple[str, ...], dict[str, str]]:
    """The host paths to show read-only, and the variables that make them work.

    `hostile` holds the real folders that a workload can write or a clone can fill. They are visible already.
    """
    return (), {"PATH": PLAIN_PATH}
