import csv
import io
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from parts import eventually, processes_with
from server.calling import begun, body, create, embedded, records, refusal, run

from fumehood.server.api import export

ASKING = {"commands": {"ask": ["touch"]}}


@contextmanager
def held(member, box):
    with ThreadPoolExecutor() as pool:
        call = pool.submit(member.agent.post, f"{box}/run", json={"command": "touch made"})
        (question,) = eventually(lambda: body(member.approver.get("/v1/approvals")))
        yield call, f"/v1/approvals/{question['id']}"


def test_an_action_waits_for_its_approval(join):
    acme, stranger = join(ASKING), join()
    box = create(acme.agent)
    with held(acme, box) as (call, question):
        assert "touch made" in body(acme.approver.get(question))["text"]
        refusal(acme.agent.post(f"{question}/approve"), 403)
        refusal(stranger.admin.post(f"{question}/approve"), 404)
        assert not run(acme.agent, box, "test -e made")["ok"] and not call.done()
        answered = body(acme.approver.post(f"{question}/approve"))
        assert body(call.result())["ok"] and run(acme.agent, box, "test -e made")["ok"]
    assert "approved already" in refusal(acme.admin.post(f"{question}/deny"), 409)
    assert body(acme.approver.get("/v1/approvals")) == []
    assert body(acme.approver.get("/v1/approvals?state=approved")) == [answered]
    assert answered["by"] in records(acme, kind="approval")[0]["reason"]


@embedded
def test_a_denied_or_an_abandoned_action_never_runs(join):
    acme = join(ASKING)
    box = create(acme.agent)
    with held(acme, box) as (call, question):
        assert body(acme.approver.post(f"{question}/deny"))["state"] == "denied"
        assert "commands.ask" in refusal(call.result(), 403)
    content = b'{"command": "touch made"}'
    headers = "Content-Type: application/json", f"Content-Length: {len(content)}"
    with begun(acme, f"POST {box}/run", *headers, content=content):
        (left,) = eventually(lambda: body(acme.approver.get("/v1/approvals")))
    eventually(lambda: not body(acme.approver.get("/v1/approvals")))
    assert "withdrawn" in refusal(acme.approver.post(f"/v1/approvals/{left['id']}/approve"), 409)
    assert not run(acme.agent, box, "test -e made")["ok"]


def test_the_stop_ends_one_tenant_until_its_admin_resumes(join, marker):
    acme, other = join(ASKING), join()
    box, spared = create(acme.agent), create(other.agent)
    run(acme.agent, box, f"setsid bash -c 'exec -a {marker} sleep 60' &")
    eventually(lambda: processes_with(marker))
    with held(acme, box) as (call, question):
        assert body(acme.approver.post("/v1/stop", json={"reason": "a drill"})) == {"ended": 1}
        assert not processes_with(marker) and call.result().status_code in (403, 409)
    assert body(acme.approver.get(question))["state"] == "withdrawn"
    assert "a drill" in refusal(acme.agent.post("/v1/sandboxes"), 403)
    assert "a drill" in body(acme.admin.get("/v1/policy"))["stopped"]
    assert run(other.agent, spared, "true")["ok"]
    assert acme.admin.post("/v1/resume").status_code == 204
    assert run(acme.agent, create(acme.agent), "true")["ok"]


@embedded
def test_the_stop_ends_a_held_call_that_has_no_sandbox(join):
    acme = join({"tools": {"storage_put": {"tier": 3}}})
    with ThreadPoolExecutor() as pool:
        call = pool.submit(acme.agent.put, "/v1/storage/k", content=b"x")
        (question,) = eventually(lambda: body(acme.approver.get("/v1/approvals")))
        body(acme.approver.post("/v1/stop"))
        refusal(acme.approver.post(f"/v1/approvals/{question['id']}/approve"), 409)
        assert "withdrawn" in refusal(call.result(), 403)
    acme.admin.post("/v1/resume")
    assert body(acme.agent.get("/v1/storage")) == []


def test_records_say_who_asked_and_can_be_searched(acme, join):
    acme.agent.headers.update(
        {"Fumehood-Task": "job-7", "User-Agent": "robot/1", "X-Forwarded-For": "10.1.1.1"}
    )
    box = create(acme.agent)
    run(acme.agent, box, "echo '100% Né\"e'")
    id, (key,) = box.rpartition("/")[2], (k for k in body(acme.admin.get("/v1/keys")) if k["role"] == "agent")
    (request,) = records(acme, action="request", sandbox=id)
    assert request["what"] == {"method": "POST", "path": f"{box}/run"}
    expected = {"task": "job-7", "client": "127.0.0.1", "user_agent": "robot/1", "key": key["id"]}
    assert {name: request[name] for name in expected} == expected
    (found,) = body(acme.admin.get("/v1/records", params={"text": '100% né"E'}))
    assert (found["record"]["action"], found["record"]["task"]) == ("run", "job-7")
    path = f"/v1/records/{found['id']}"
    assert body(acme.admin.get(path)) == found
    refusal(join().admin.get(path), 404)

    task, moment = records(acme, task="job-7"), found["record"]["time"]
    at = task.index(found["record"])
    assert records(acme, task="job-7", before=found["id"], limit=2) == task[at + 1 : at + 3]
    assert records(acme, task="job-7", since=moment) == task[: at + 1]
    assert records(acme, task="job-7", until=moment.replace("Z", "+00:00")) == task[at:]
    for terms in ("since=yesterday", "kind=no", "limit=0", "efect=deny", "until=0001-01-01T00:00%2B05:00"):
        assert terms.partition("=")[0] in refusal(acme.admin.get(f"/v1/records?{terms}"), 400)


def test_an_export_is_whole_and_on_record(acme):
    box = create(acme.agent)
    commands = [f": {number} " + "a " * 300_000 for number in range(8)]
    for command in commands:
        run(acme.agent, box, command)
    assert 0 < len(records(acme, action="run", effect="allow")) < len(commands)
    exported = acme.admin.get("/v1/records/export?action=run&effect=allow")
    assert [json.loads(line)["record"]["what"]["command"] for line in exported.iter_lines()] == commands[::-1]
    assert exported.headers["content-disposition"].startswith("attachment")
    assert records(acme, kind="export")[0]["what"] == {"format": "jsonl", "action": "run", "effect": "allow"}
    refusal(acme.admin.get("/v1/records/export?before=nothing"), 404)


@embedded
@pytest.mark.parametrize("delimiter", [",", ";"])
def test_agent_text_stays_text_in_a_spreadsheet(acme, delimiter):
    texts = ["=1+1", "+1", "-1", "@SUM(1)", "a;=1+1;", 'a";"=1+1', "a\t=1+1"]
    for text in texts:
        acme.agent.get("/v1/sandboxes", headers={"User-Agent": text})
    run(acme.agent, create(acme.agent), "echo '\r\n=1+1\x1b,=2'")
    table = acme.admin.get("/v1/records/export?format=csv").content.decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(table, newline="")))
    assert list(rows[0]) == [*export.COLUMNS, "rest"] and len(rows) == len(table.splitlines()) - 1
    assert {"'=1+1", "'+1", "'-1", "'@SUM(1)", "a\\t=1+1"} <= {row["user_agent"] for row in rows}
    assert "\x1b" not in table
    for row in csv.reader(io.StringIO(table, newline=""), delimiter=delimiter):
        assert not [cell for cell in row if cell.lstrip(' "').startswith(tuple("=+-@\t"))]


@embedded
def test_an_operators_server(serve, tmp_path):
    """Its sink, names and origins, and a log that is edited: one server, since each takes seconds."""
    with socket.socket(type=socket.SOCK_DGRAM) as sink:
        sink.bind(("127.0.0.1", 0))
        sink.settimeout(30)
        (policy := tmp_path / "policy.toml").write_text(
            f'audit.syslog = "udp://127.0.0.1:{sink.getsockname()[1]}"'
        )
        served = serve("--policy", policy, "--allow-host", "api.test", "--allow-origin", "https://app.test")
        acme = served.tenant()
        served.client("wrong").get("/v1/sandboxes")
        acme.admin.get("/v1/records/export")
        acme.admin.post("/v1/keys", json={})
        assert served.cli("tenant", "set", acme.name, "--plan", "pro").returncode == 0
        acme.admin.post("/v1/stop")
        heard = [json.loads(b"{" + sink.recv(1 << 16).partition(b"{")[2]) for _ in range(5)]
    assert [(event["type"].partition(".")[2], event["data"].get("tenant")) for event in heard] == [
        ("login", None),
        *((kind, acme.name) for kind in ("export", "permission", "permission", "tenant_stop")),
    ]

    asking = {"Host": "api.test", "Origin": "https://app.test", "Access-Control-Request-Method": "GET"}
    for method in ("OPTIONS", "GET"):
        allowed = acme.admin.request(method, "/v1/keys", headers=asking).raise_for_status()
        assert allowed.headers["access-control-allow-origin"] == "https://app.test"
        refusal(acme.admin.request(method, "/v1/keys", headers=asking | {"Origin": "https://b.test"}), 403)

    assert body(acme.admin.get("/v1/records/chain"))["is_whole"]
    (log,) = served.home.glob("state/audit/*.jsonl")
    with open(log, "r+b") as file:
        file.seek(log.read_bytes().index(b'"pro"'))
        file.write(b'"PRO"')
    assert not body(acme.admin.get("/v1/records/chain"))["is_whole"]


@embedded
def test_landlock_serves_one_tenant_unless_that_is_waived(serve):
    served = serve("--backend", "landlock")
    acme = served.tenant({"accept_unenforced": ["PRIV-3"]})  # Which landlock cannot keep for root.
    assert run(acme.agent, create(acme.agent), "true")["ok"]
    served.tenant()
    assert "--share-landlock" in refusal(acme.agent.post("/v1/sandboxes"), 400)
    served.process.terminate()
    served.process.wait(30)
    refused = served.cli("serve", "--port", 0, "--backend", "landlock")
    assert refused.returncode == 125 and "--share-landlock" in refused.stderr
    served.flags.append("--share-landlock")
    served.start()
    assert run(acme.agent, create(acme.agent), "true")["ok"]
    assert '"waived":["share-landlock"]' in next(served.home.glob("state/audit/*.jsonl")).read_text()
