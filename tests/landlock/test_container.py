"""An ordinary user, in a real Docker container with the default seccomp profile and no added privilege."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from parts import need_program

from fumehood.backends.local.cgroups import cgroups_of

pytestmark = [pytest.mark.root, pytest.mark.once, pytest.mark.timeout(600)]
CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def in_docker(tmp_path, marker):
    need_program("dockerd")

    def in_docker(*command):
        shared = {CHECKOUT, sys.prefix, sys.base_prefix} - {"/usr"}
        apart = "unshare", "--mount", "--net", "--pid", "--kill-child", "--mount-proc"
        argv = [*apart, Path(__file__).with_name("in_docker.sh"), tmp_path / "engine", marker, *shared]
        done = subprocess.run([*argv, "--", *command], cwd=CHECKOUT, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    yield in_docker
    for own in cgroups_of("self").values():
        for folder, _, _ in os.walk(f"{own}/{marker}", topdown=False):
            with suppress(OSError):
                os.rmdir(folder)


def test_the_demo_falls_back_and_says_so(in_docker):
    need_program("make")
    done = in_docker(
        "make", "--old-file=.venv/.demo", f"BIN={Path(sys.executable).parent}", "COMPILE=true", "demo"
    )
    assert "All as promised" in done.stdout
    assert done.stderr.count("refuses user namespaces, so sandboxes run on the landlock back end") == 1


def test_doctor_and_run(in_docker):
    fumehood = f"{sys.executable} -Pm fumehood"
    script = f"""mkdir ~/ws; cd ~/ws; {fumehood} run touch made; ls made >&2
        {fumehood} run --policy untrusted true; {fumehood} doctor --json"""
    done = in_docker("bash", "-c", script)
    notice, made, refusal, remedy = done.stderr.splitlines()
    assert "landlock back end, without FS-3" in notice and made == "made"
    assert "FS-3" in refusal and "seccomp=unconfined" in remedy
    report = json.loads(done.stdout)
    assert (report["ok"], report["backend"]) == (True, "landlock")
    lacking = [each["id"] for each in report["promises"] if each["core"] and each["level"] != "enforced"]
    assert lacking == ["FS-9"]  # It bears only on a review, which is refused.


def test_the_promises(in_docker):
    selection = (
        "-k",
        "landlock and not native and not abi-2",
        "-m",
        "not root",
        "tests/promises",
        "tests/landlock",
    )
    done = in_docker(sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *selection)
    assert " passed" in done.stdout and "skipped" not in done.stdout
