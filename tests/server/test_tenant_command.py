import json
import os
import re
import sys

import pytest
from server.calling import body, create, embedded, refusal, run

from fumehood import Policy, cli


@pytest.fixture
def tenant(server, monkeypatch, capsys):
    """The command, beside the running server. It runs in this process, since a start takes a second."""
    for name, value in server.variables.items():
        monkeypatch.setenv(name, value)

    def tenant(*argv, status=0):
        try:
            ended = cli.main(["tenant", *map(str, argv)])
        except SystemExit as exit:
            ended = exit.code
        out, err = capsys.readouterr()
        assert ended == status and not (status and out), err
        return err if status else json.loads(out) if "--json" in argv else out

    return tenant


@pytest.fixture
def name():
    return f"Acme_{os.urandom(4).hex()}.eu-1"


@embedded
def test_create_prints_a_working_key_alone(server, name):
    made = server.cli("tenant", "create", name)
    assert made.returncode == 0 and re.fullmatch(r"\w+\n", made.stdout)
    assert "--role admin" in made.stderr and "/dashboard" in made.stderr
    agent = server.client(made.stdout.strip())
    assert body(agent.get("/v1/policy"))["plan"] == "free"
    box = create(agent)
    assert run(agent, box, "echo hi")["stdout"] == "hi\n"
    agent.delete(box)


def test_each_change_holds_at_once_and_is_a_critical_event(server, tenant, name, tmp_path):
    (policy := tmp_path / "policy.toml").write_text('commands.deny = ["id"]')
    digest = Policy.load(policy).digest
    first = tenant("create", name, "--plan", "pro", "--policy", policy, "--json")
    policy.unlink()
    agent = server.client(first["secret"])
    admin = server.client(
        tenant("key", name, "--role", "admin", "--name", "Ada", "--lifetime", "none").strip()
    )
    assert "exists already" in tenant("create", name, status=125)
    assert body(agent.get("/v1/policy"))["digest"] == digest
    refusal(agent.post(f"{create(agent)}/run", json={"command": "id"}), 403)

    assert tenant("set", name, "--plan", "enterprise", "--json")["policy"] == digest
    assert re.search(f"{name} +enterprise +default", tenant("set", name, "--default-policy"))
    assert run(agent, create(agent), "id")["ok"]

    admin.post("/v1/stop", json={"reason": "\x1b[2J"})
    assert "Ada" in next(each for each in tenant("list", "--json") if each["tenant"] == name)["stopped"]
    assert "(\\x1b[2J)" in tenant("list")
    tenant("resume", name)
    assert body(agent.get("/v1/sandboxes")) == []

    task = tenant("key", name, "--task", "a", "--scope", "usage", "--lifetime", "1h", "--json")
    assert (task["task"], task["scopes"], round(task["expires"] - task["created"])) == ("a", ["usage"], 3600)
    tenant("revoke", name, first["id"])
    refusal(agent.get("/v1/sandboxes"), 401)
    assert [bool(key["revoked"]) for key in tenant("keys", name, "--json")] == [True, False, False]
    assert re.search(r"revoked.*\n.*Ada +admin +- +valid +never", tenant("keys", name))

    actions = [each["record"]["action"] for each in body(admin.get("/v1/records?kind=permission"))]
    assert " ".join(reversed(actions)) == (
        "tenant.create key.create key.create tenant.change tenant.change tenant.resume key.create key.revoke"
    )
    assert body(admin.get("/v1/records/chain"))["is_whole"]


@embedded
def test_bad_input_names_its_cause_and_changes_nothing(tenant, name, acme, join, tmp_path):
    (typo := tmp_path / "typo.toml").write_text("\nlimits.tim = 1")
    foreign = tenant("keys", join().name, "--json")[0]["id"]
    before = tenant("list", "--json"), tenant("keys", acme.name, "--json")
    for bad in ("", "*", "?a", ".a", "a/b", "a b", "é", "a\n", "a" * 64):
        assert "a tenant's name" in tenant("create", bad, status=2)
    for *argv, status, cause in [
        ("create", name, "--plan", "gold", 125, "free, pro, enterprise"),
        ("create", name, "--policy", typo, 125, "typo.toml:2"),
        ("set", acme.name, 2, "--plan"),
        ("set", acme.name, "--plan", "pro", "--policy", "missing.toml", 125, "no such policy"),
        ("set", name, "--plan", "pro", 125, "no tenant"),
        *((verb, name, 125, "no tenant") for verb in ("key", "keys", "resume")),
        ("key", acme.name, "--scope", "approvals", 125, "sandboxes"),
        ("key", acme.name, "--role", "root", 125, "agent, approver, admin"),
        ("key", acme.name, "--lifetime", "soon", 2, "duration"),
        ("key", acme.name, "--task", "", 125, "task"),
        ("revoke", acme.name, foreign, 125, "not found"),
    ]:
        assert cause in tenant(*argv, status=status), argv
    assert (tenant("list", "--json"), tenant("keys", acme.name, "--json")) == before


@embedded
def test_a_plan_can_come_from_a_file(tenant, name, tmp_path):
    (plans := tmp_path / "plans.toml").write_text("[plans.gold]\nsandboxes = 3")
    tenant("create", name, "--plan", "gold", "--plans", plans)
    assert re.search(f"{name} +gold", tenant("list"))


@embedded
def test_a_policy_that_no_longer_loads_can_be_replaced(server, tenant, name, tmp_path):
    (authority := tmp_path / "ca.pem").touch()
    (policy := tmp_path / "policy.toml").write_text('network.ca_file = "ca.pem"')
    agent = server.client(tenant("create", name, "--policy", policy).strip())
    authority.unlink()
    assert str(tmp_path) not in refusal(agent.get("/v1/policy"), 503)
    assert re.search(f"{name} +free +broken", tenant("list"))
    tenant("set", name, "--policy", "untrusted")
    assert body(agent.get("/v1/policy"))["digest"] == Policy.preset("untrusted").digest


def test_a_change_that_cannot_be_recorded_does_not_happen(start, tmp_path, name):
    def tenant(*argv):
        command = start(sys.executable, "-m", "fumehood", "tenant", *argv, env=os.environ | home, text=True)
        return command.communicate(timeout=60)[0], command.returncode

    home = {"FUMEHOOD_HOME": str(tmp_path)}
    (tmp_path / "audit").touch()
    assert tenant("create", name) == ("", 125)
    assert tenant("list", "--json") == ("[]\n", 0)
