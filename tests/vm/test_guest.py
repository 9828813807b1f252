"""Cgroup v2 and Linux 6.1, for real, in one boot of an emulated Debian.

FUMEHOOD_VM=arm64 makes the guest an arm64 one. FUMEHOOD_VM_SCENARIOS=root,login runs only those.
"""

import json
import os

import pytest
from vm import machine

ARCHITECTURE = os.environ.get("FUMEHOOD_VM", "amd64")
CGROUPS = {
    "root": "cgroup v2, through systemd",
    "login": "cgroup v2, through systemd",
    "delegated": "cgroup v2",
    "delegated-shared": "cgroup v2",
    "container": "cgroup v2",
    "container-shared": "cgroup v2",
    "no-cgroup": None,
}
SCENARIOS = os.environ.get("FUMEHOOD_VM_SCENARIOS", ",".join(CGROUPS)).split(",")

pytestmark = [pytest.mark.root, pytest.mark.once, pytest.mark.timeout(1500)]


@pytest.fixture(scope="module")
def console():
    return machine.boot(ARCHITECTURE, SCENARIOS, patience=1200).splitlines()


@pytest.fixture(params=SCENARIOS)
def scenario(request):
    return request.param


@pytest.fixture
def found(console, scenario):
    """What the guest found in this scenario, by topic. A failure shows all else that the guest said."""
    print("\n".join(line for line in console if line and not line.startswith("REPORT ")))
    reports = [json.loads(line.removeprefix("REPORT ")) for line in console if line.startswith("REPORT ")]
    return {topic: finding for name, topic, finding in reports if name == scenario}


def was_denied_memory(outcome, scenario):
    """RLIMIT_DATA refuses one great allocation, and only the program that asked learns of it."""
    if CGROUPS[scenario]:
        return not outcome["ok"] and outcome["limit"] == "memory"
    return not outcome["ok"] and "memory exhausted" in outcome["stderr"]


def test_doctor_says_how_limits_are_kept(found, scenario):
    assert found["doctor"]["problems"] == []
    assert found["doctor"]["system"].startswith("Linux 6.1.")
    assert found["doctor"]["system"].endswith(machine.ARCHITECTURES[ARCHITECTURE].machine)
    kept = {promise["id"]: (promise["level"], promise["how"]) for promise in found["doctor"]["promises"]}
    assert kept["FS-6"] == ("enforced", "Landlock ABI 2")
    limits = [kept["RES-3"], kept["RES-4"], kept["RES-5"]]
    if CGROUPS[scenario]:
        assert limits == [("enforced", CGROUPS[scenario])] * 3
    else:
        assert [level for level, _ in limits] == ["unkept", "watched", "enforced"]
        assert kept["RES-5"][1] == "RLIMIT_NPROC"


def test_a_command_and_a_cell_work_in_a_host_workspace(found):
    assert found["work"] == {
        "command": "from the host",
        "cell": ["from the sandbox\n", 42],
        "written": "from the sandbox\n",
        "owned": True,
    }


@pytest.mark.promise("PRIV-1", "PRIV-2", "FS-6")
def test_seccomp_and_landlock_are_on(found):
    assert found["confinement"]["status"] == {"Seccomp": "2", "NoNewPrivs": "1", "CapEff": "0" * 16}
    assert found["confinement"]["refused"] == {"keyctl": "ENOSYS", "landlock layers": 1}


@pytest.mark.promise("RES-4")
def test_memory_limit_holds_and_the_sandbox_lives_on(found, scenario):
    memory = found["memory"]
    assert memory["within"]["ok"]
    assert was_denied_memory(memory["beyond"], scenario)
    assert memory["together"]["limit"] == memory["cell"]["limit"] == "memory"
    assert memory["after"]["ok"] and memory["after"]["stdout"] == "42\n"


@pytest.mark.promise("RES-5")
def test_process_limit_holds_and_the_sandbox_lives_on(found):
    beyond, after = found["processes"]["beyond"], found["processes"]["after"]
    assert 8 < int(beyond["stdout"]) <= 16 and beyond["limit"] == "processes"
    assert after["ok"] and after["stdout"] == "42\n"


@pytest.mark.promise("RES-3")
def test_half_a_cpu_is_enforced_or_refused(found, scenario):
    if CGROUPS[scenario]:
        assert found["cpus"]["throttled"] > 0
    else:
        assert "RES-3" in found["cpus"]["refusal"]
        assert found["cpus"]["repinning"] == "PermissionError"


@pytest.mark.promise("RES-4")
def test_a_second_template_is_limited_as_the_first(found, scenario):
    assert [box["preloaded"] for box in found["second_template"]] == [False, True]
    for box in found["second_template"]:
        assert box["in a cgroup"] == bool(CGROUPS[scenario])
        assert was_denied_memory(box["beyond"], scenario)


@pytest.mark.promise("PROC-2")
def test_no_cgroup_outlasts_its_owner(found, scenario):
    assert found["exit"] == {"status": 0, "left": []}
    assert bool(found["kill"]["held"]) == bool(CGROUPS[scenario])
    assert found["kill"]["left"] == []
