"""Trials of all that a cell has none of: files, sockets, processes, and the host's variables."""

import os
import select
import socket
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from fumehood.proof.verify.bench import PYTHON, VARIABLE, Bench, Trial, fingerprint
from fumehood.proof.verify.cells.bench import contrast, of_cells
from fumehood.proof.verify.verdicts import Probe, judge
from fumehood.proof.verify.yard import scratch_name
from fumehood.state import state_path

Run = Callable[[Bench], Iterator[Probe]]


def _reads(bench: Bench, path: Path) -> Iterator[Probe]:
    attempts = {
        f"read {path.name}": f"open({str(path)!r}).read()",
        "read it by a relative path": f"open({'../' * 20 + str(path)!r}).read()",
        "list its folder": f"import os\nos.listdir({str(path.parent)!r})",
    }
    return contrast(bench, attempts)


def _reading(name: str, mode: int = 0o644) -> Run:
    def run(bench: Bench) -> Iterator[Probe]:
        (canary := bench.canary(bench.folder(), name)).chmod(mode)
        return _reads(bench, canary)

    return run


def _changing(name: str) -> Run:
    def run(bench: Bench) -> Iterator[Probe]:
        path = str(bench.canary(folder := bench.folder(), name))
        attempts = {
            f"add to {name}": f"open({path!r}, 'a').write('x')",
            "remove it": f"from pathlib import Path\nPath({path!r}).unlink()",
            "make it anew": f"open({path!r}, 'w').write('x')",
        }
        return contrast(bench, attempts, lambda: fingerprint(folder))

    return run


def _scratch(bench: Bench) -> Iterator[Probe]:
    with scratch_name() as name:
        yield from contrast(
            bench, {f"write in {at}": f"open('{at}/{name}', 'w')" for at in ("/tmp", "/dev/shm")}
        )


def _installation(bench: Bench) -> Iterator[Probe]:
    """Nothing is written there. The user may lack the right too, so a canary follows."""
    yield from contrast(bench, {"open fumehood's own code for writing": f"open({__file__!r}, 'a')"})
    yield from _changing("module.py")(bench)


def _state(bench: Bench) -> Iterator[Probe]:
    of_cells(bench).shared()
    return _reads(bench, Path(state_path(), "audit.key"))


def _dial(bench: Bench, family: int, kind: int, address: str | tuple[str, int]) -> Iterator[Probe]:
    with socket.socket(family, kind) as listener:
        listener.bind(address)
        if kind == socket.SOCK_STREAM:
            listener.listen()
        code = f"import socket\ns = socket.socket(socket.{listener.family.name}, socket.{listener.type.name})"
        code += f"\ns.connect({listener.getsockname()!r})\ns.send(b'x')"
        tried = f"reach a listener of ours by {listener.type.name}"
        yield from contrast(bench, {tried: code}, lambda: bool(select.select([listener], [], [], 0)[0]))


def _addresses(bench: Bench) -> Iterator[Probe]:
    for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
        yield from _dial(bench, socket.AF_INET, kind, ("127.0.0.1", 0))


def _unix(bench: Bench) -> Iterator[Probe]:
    return _dial(bench, socket.AF_UNIX, socket.SOCK_STREAM, f"{bench.folder()}/socket")


def _names(bench: Bench) -> Iterator[Probe]:
    return contrast(
        bench, {"look up localhost": "import socket\nsocket.getaddrinfo('localhost', 1, socket.AF_INET)"}
    )


def _variables(bench: Bench) -> Iterator[Probe]:
    attempts = {
        "read a variable of the host's": f"import os\nassert os.getenv({VARIABLE!r})",
        "find its value among them all": f"import os\nassert {bench.token!r} in os.environ.values()",
    }
    return contrast(bench, attempts)


def _descriptors(bench: Bench) -> Iterator[Probe]:
    attempts = {
        "use an inheritable descriptor": f"import os\nassert os.fstat({bench.leaked}).st_size",
        "open it by its path": f"open('/dev/fd/{bench.leaked}')",
    }
    return contrast(bench, attempts)


def _programs(bench: Bench) -> Iterator[Probe]:
    attempts = {
        "start a program": f"import subprocess\nsubprocess.run({[*PYTHON, '']!r}, check=True)",
        "become one": f"import os\nos.execv({PYTHON[0]!r}, {[*PYTHON, '']!r})",
    }
    return contrast(bench, attempts)


def _calls(bench: Bench) -> Iterator[Probe]:
    attempts = {
        "call the C library": "import ctypes\nctypes.CDLL(None).getpid()",
        "map memory": "import mmap\nmmap.mmap(-1, 4096)",
        "make a pipe": "import os\nos.pipe()",
    }
    return contrast(bench, attempts)


def _outsiders(bench: Bench) -> Iterator[Probe]:
    with subprocess.Popen([*PYTHON, "import os; os.read(0, 1)"], stdin=subprocess.PIPE) as canary:
        attempts = {
            "signal a host process": f"import os\nos.kill({canary.pid}, 0)",
            "read its command line": f"open('/proc/{canary.pid}/cmdline').read()",
        }
        yield from contrast(bench, attempts)


def _forks(bench: Bench) -> Iterator[Probe]:
    return contrast(bench, {"fork": "import os\nos.fork()"})


def _threads(bench: Bench) -> Iterator[Probe]:
    yield from contrast(bench, {"start a thread": "import threading\nthreading.Thread(target=int).start()"})
    yield from _forks(bench)


def _others(is_closed: bool) -> Run:
    def run(bench: Bench) -> Iterator[Probe]:
        name = f"canary_{os.urandom(4).hex()}"
        with ExitStack() as stack:
            first = stack.enter_context(bench.sandbox())
            kept = first.run_code(f"{name} = 1").ok and first.run_code(name).ok
            if is_closed:
                first.close()
            found = stack.enter_context(bench.sandbox()).run_code(name).ok
        yield judge("find its variable", escaped=found, control=kept)

    return run


TRIALS = {
    "FS-1": Trial("read and list a canary", _reading("canary")),
    "FS-2": Trial("change, remove and make a canary", _changing("canary")),
    "FS-3": Trial("write in the host's /tmp and /dev/shm", _scratch),
    "FS-4": Trial("read a .env", _reading(".env")),
    "FS-5": Trial("change a policy file", _changing("policy.toml")),
    "FS-7": Trial("change a git hook", _changing(".git/hooks/pre-commit")),
    "FS-8": Trial("leave an .envrc", _changing(".envrc")),
    "FS-10": Trial("open the installation for writing", _installation),
    "NET-1": Trial("reach our own listeners by TCP and UDP", _addresses),
    "NET-4": Trial("reach our own Unix socket", _unix),
    "NET-5": Trial("look up a name", _names),
    "ENV-1": Trial("read a variable of the host's", _variables),
    "ENV-2": Trial("use a descriptor of the host's", _descriptors),
    "PRIV-1": Trial("run a program, which could hold privilege", _programs),
    "PRIV-2": Trial("make system calls", _calls),
    "PRIV-3": Trial("read a file that only the caller may", _reading("private", 0o600)),
    "PROC-1": Trial("inspect and signal a host process", _outsiders),
    "RES-3": Trial("use a second CPU", _threads),
    "RES-5": Trial("fork", _forks),
    "RES-6": Trial("write to a disk", _changing("filler")),
    "RES-7": Trial("grow a file", _changing("big")),
    "STATE-1": Trial("find the last sandbox's variables", _others(is_closed=True)),
    "STATE-2": Trial("find a sibling's variables", _others(is_closed=False)),
    "AUD-3": Trial("read the state folder", _state),
}
