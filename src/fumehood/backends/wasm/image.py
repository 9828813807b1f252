"""Build the interpreter once, and keep it in the state folder.

An image is machine code that a runner loads unchecked, so it lies only where no sandbox can write. Its name
is a digest of all that went into it. One process builds while the others wait, and it appears whole or not
at all.
"""

import fcntl
import hashlib
import os
import platform
import shutil
import stat
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

from fumehood.backends.standin.running import python
from fumehood.errors import SandboxError
from fumehood.escape import printable
from fumehood.state import make_private

_WORLD = b"""package fumehood:cells;
world cells {
  import call: func(request: string) -> string;
  export run: func(request: string) -> string;
}
"""
_SHARED = (
    "wire/__init__",
    "wire/values",
    "guest/awaiting",
    "guest/display",
    "guest/tools",
    "guest/tracebacks",
)
_UNUSED_FOR = 30 * 86400
_PATIENCE = 1800


def built(state: str) -> str:
    folder = Path(state, "wasm")
    image = folder / f"{_digest()}.cwasm"
    try:
        make_private(state)
        make_private(str(folder))
        if not _is_ours(image):
            _build_alone(image)
        os.utime(image)
    except OSError as error:
        raise SandboxError(f"cannot keep the wasm interpreter in {folder}: {error}") from None
    return str(image)


def _is_ours(image: Path) -> bool:
    """The folder may have been open to others before it was made private."""
    try:
        found = image.lstat()
    except FileNotFoundError:
        return False
    return stat.S_ISREG(found.st_mode) and found.st_uid == os.geteuid()


@cache
def _sources() -> dict[str, bytes]:
    """What is `inside` joins the guest's package, where its `calling` takes the place of the real one."""
    here = Path(__file__).parent
    files = {f"fumehood/{name}.py": here.parent.parent / f"{name}.py" for name in _SHARED}
    files |= {f"fumehood/guest/{path.name}": path for path in sorted(here.glob("inside/*.py"))}
    return {name: path.read_bytes() for name, path in files.items()} | {
        "fumehood/__init__.py": b"",
        "app.py": b"from fumehood.guest.kernel import WitWorld\n",
        "cells.wit": _WORLD,
    }


@cache
def _digest() -> str:
    made_of = (
        version("wasmtime"),
        version("componentize-py"),
        platform.system(),
        platform.machine(),
        _sources(),
    )
    return hashlib.sha256(repr(made_of).encode()).hexdigest()[:32]


def _build_alone(image: Path) -> None:
    with open(image.with_name("lock"), "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            _progress("waiting for another build of the wasm interpreter")
            fcntl.flock(lock, fcntl.LOCK_EX)
        if _is_ours(image):
            return
        _prune(image.parent)
        (scratch := image.with_name(f"build-{os.urandom(4).hex()}")).mkdir()
        try:
            _build(scratch).replace(image)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _prune(folder: Path) -> None:
    for left in folder.glob("build-*"):
        shutil.rmtree(left, ignore_errors=True)
    for old in folder.glob("*.cwasm"):
        if old.stat().st_mtime < time.time() - _UNUSED_FOR:
            old.unlink()


def _build(scratch: Path) -> Path:
    for name, source in _sources().items():
        (path := scratch / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source)
    (scratch / "empty/lib/site-packages").mkdir(parents=True)  # Or the host's packages would be searched.
    variables = {"VIRTUAL_ENV": str(scratch / "empty"), "TMPDIR": str(scratch), "HOME": str(scratch)}
    for number, step in enumerate(("linking", "compiling"), 1):
        _progress(f"building the wasm interpreter, which is done once: {step} ({number} of 2)")
        try:
            subprocess.run(
                python("fumehood.backends.wasm.steps", step),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                cwd=scratch,
                env=variables,
                timeout=_PATIENCE,
                check=True,
            )
        except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
            said = printable((error.stderr or b"").decode(errors="replace")[-1000:])
            raise SandboxError(f"{step} the wasm interpreter failed: {said or 'it was cut off'}") from None
    return scratch / "cells.cwasm"


def _progress(text: str) -> None:
    with suppress(OSError, ValueError):
        if sys.stderr:
            print(f"fumehood: {text}", file=sys.stderr, flush=True)
