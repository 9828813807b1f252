"""Real engines that last as long as a block, in namespaces and cgroups of their own."""

import os
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from parts import eventually, need, need_program

from fumehood.backends.local.cgroups import cgroups_of

IMAGE = "localhost/fumehood-test:latest"
_BUILD = Path(__file__).parents[2] / "scripts/build-test-image"
_PROGRAMS = {"docker": ("dockerd", "runsc"), "podman": ("podman", "conmon")}


def client(address):
    import docker

    return docker.APIClient(address, version="1.40")


@contextmanager
def engine(kind):
    """Gives the address of a new "docker" or "podman" that has `IMAGE`."""
    need(os.geteuid() == 0, "root")
    for program in (*_PROGRAMS[kind], "runc", "debootstrap", "ip"):
        need_program(program)
    image = subprocess.run([_BUILD], stdout=subprocess.PIPE, text=True, check=True).stdout.strip()
    cgroup, owns = f"fumehood-engine-{os.urandom(6).hex()}", set(cgroups_of("self").values())
    apart = "unshare", "--mount", "--net", "--pid", "--kill-child", "--mount-proc"
    with tempfile.TemporaryDirectory(prefix="engine-") as scratch, open(f"{scratch}/log", "w") as log:
        argv = [*apart, Path(__file__).with_name("engine.sh"), kind, scratch, cgroup, *owns]
        try:
            with subprocess.Popen(
                argv, stdin=subprocess.PIPE, stdout=log, stderr=log, cwd=scratch
            ) as process:
                address = f"unix://{scratch}/socket"
                eventually(lambda: process.poll() is not None or _answers(address), patience=60)
                assert process.poll() is None, Path(log.name).read_text()
                with client(address) as api:
                    api.import_image_from_file(
                        image, *IMAGE.split(":"), changes=["VOLUME /data", "ENV OF_THE_IMAGE=1"]
                    )
                yield address
        finally:
            for own in owns:
                for folder, _, _ in os.walk(f"{own}/{cgroup}", topdown=False):
                    with suppress(OSError):
                        os.rmdir(folder)


def _answers(address):
    with suppress(OSError), client(address) as api:
        return api.ping()
    return False
