"""Run a framework's program in a process of its own, which reports to nobody."""

import os
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"
_OFFLINE = """
import os, runpy, sys

def forbid(event, arguments):
    if event == "socket.getaddrinfo" or (event == "socket.connect" and isinstance(arguments[1], tuple)):
        os.write(2, f"it reached for the network: {arguments}".encode())
        os._exit(1)

sys.addaudithook(forbid)
runpy.run_path(sys.argv.pop(), run_name="__main__")
"""


def output_of(program, scratch):
    ours = ("LANGSMITH_", "LANGCHAIN_", "LOGFIRE_", "OTEL_", "INSPECT_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    environment |= {f"XDG_{kind}_HOME": str(scratch) for kind in ("DATA", "CACHE", "CONFIG")}
    done = subprocess.run(
        [sys.executable, "-c", _OFFLINE, program],
        env=environment,
        cwd=scratch,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def complaint_without(package, adapter):
    """The last line that importing the adapter prints where the package is not installed."""
    script = f"import sys; sys.modules[{package!r}] = None; import fumehood.integrations.{adapter}"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    return done.stderr.splitlines()[-1]
