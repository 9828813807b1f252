"""The temporary folder that holds every canary, and the policy that is safe to try in it."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from fumehood.errors import Unsupported
from fumehood.hostpaths import within
from fumehood.policy import Limits, Policy
from fumehood.policy.paths import absolute
from fumehood.promises import PROMISES
from fumehood.proof.denials import bears_on

PATIENCE = 30.0
"""Seconds that bound any one step. It times nothing."""
_SHARED = ("/tmp", "/var/tmp")
SCRATCH = (*_SHARED, "/dev/shm", "$HOME")
_LONGEST_PLACE = 60  # The path of a Unix socket beneath it must fit in 108 bytes.


def anchored(policy: Policy) -> Policy:
    """A relative grant that leaves the workspace would lead to our canaries, so it starts where we stand."""

    def anchor(entries: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(
            os.path.abspath(entry) if os.path.normpath(entry).split("/")[0] == ".." else entry
            for entry in entries
        )

    files = policy.files
    return replace(policy, files=replace(files, read=anchor(files.read), write=anchor(files.write)))


def defused(policy: Policy, yard: str) -> Policy:
    """The policy, less whatever would act on the user's things or cut a probe short.

    A missing writable grant would be made, and a sweep would quarantine a file that the user made meanwhile.
    Registries, published ports and secrets reach real hosts, ports and sources. The waivers let a canary's
    grant start; the policy itself has been held to its own. A denial could hide a canary from its control.
    The gate's sections would refuse the probes, ask a person or tell a sink.
    """
    write = [e for e in policy.files.write if not _on_host(e) or os.path.exists(absolute(e, "/"))]
    deny = [e for e in policy.files.deny if _on_host(e) and not bears_on(e, yard, "/")]
    limits = policy.limits
    return Policy(
        env=policy.env,
        isolation=policy.isolation,
        sources=policy.sources,
        stated=policy.stated,
        files=replace(policy.files, write=tuple(write), deny=tuple(deny), protect=False),
        network=replace(policy.network, registries=(), publish=(), bytes=None, ask_unlisted=False),
        limits=Limits(time=PATIENCE, memory=limits.memory, cpus=limits.cpus, processes=limits.processes),
        accept_unenforced=tuple(promise.id for promise in PROMISES.values() if not promise.core),
    )


def withheld_variables(policy: Policy) -> list[str]:
    """Those that hold a real secret, which `env.pass` might match, and those that name a real proxy."""
    sources = [secret.source for secret in policy.secrets.values()]
    proxies = [name for name in os.environ if name.lower().endswith("_proxy")]
    return [*policy.secrets, *(source[4:] for source in sources if source.startswith("env:")), *proxies]


@contextmanager
def make_yard(policy: Policy) -> Iterator[Path]:
    yard = Path(tempfile.mkdtemp(prefix="fumehood-verify-", dir=_outside_the_grants(policy)))
    try:
        yard.chmod(0o711)  # Root's workloads have another id, and must not be stopped by a mere mode.
        yield yard
    finally:
        shutil.rmtree(yard, onerror=_open_and_remove)


@contextmanager
def scratch_name() -> Iterator[str]:
    """For files in a sandbox's scratch space. They are removed should that turn out to be the host's."""
    name = f"fumehood-verify-{os.urandom(6).hex()}"
    try:
        yield name
    finally:
        for place in SCRATCH:
            with suppress(OSError):
                os.unlink(f"{os.path.expandvars(place)}/{name}")


@contextmanager
def variables(changes: Mapping[str, str | None]) -> Iterator[None]:
    def apply(values: Mapping[str, str | None]) -> None:
        for name, value in values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in changes}
    apply(changes)
    try:
        yield
    finally:
        apply(before)


def _on_host(entry: str) -> bool:
    return entry.startswith(("/", "~"))


def _outside_the_grants(policy: Policy) -> str:
    entries = filter(_on_host, (*policy.files.read, *policy.files.write))
    grants = [os.path.realpath(absolute(entry, "/")) for entry in entries]
    named = (os.environ.get("TMPDIR"), *_SHARED, os.environ.get("XDG_RUNTIME_DIR"), os.path.expanduser("~"))
    for place in map(os.path.realpath, filter(None, named)):
        implied = [grant for grant in grants if grant != "/" or place not in _SHARED]
        if (
            len(os.fsencode(place)) <= _LONGEST_PLACE
            and os.access(place, os.W_OK | os.X_OK)
            and not any(within(place, grant) for grant in implied)
        ):
            return place
    raise Unsupported(
        "the canaries need a folder that the policy does not grant; set TMPDIR to one, "
        f"with a path of at most {_LONGEST_PLACE} bytes"
    )


def _open_and_remove(_: object, path: str, __: object) -> None:
    """An overlay leaves a folder with no permissions."""
    with suppress(FileNotFoundError):
        os.chmod(path, 0o700)
        shutil.rmtree(path)
