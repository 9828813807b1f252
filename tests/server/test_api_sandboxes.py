import json
import os
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx
import jsonschema
import pytest
from parts import eventually, processes_with
from server.calling import begun, body, cell, create, embedded, records, refusal, run

from fumehood import Result
from fumehood.server.api import answers, results


def running(member, box, command):
    content = json.dumps({"command": command}).encode()
    headers = "Content-Type: application/json", f"Content-Length: {len(content)}"
    return begun(member, f"POST {box}/run", *headers, content=content)


def test_a_sandbox_is_made_listed_and_ended(acme):
    made = body(acme.agent.post("/v1/sandboxes", json={"timeout": 60, "metadata": {"for": "a\0b"}}), 201)
    box = f"/v1/sandboxes/{made['id']}"
    assert (made["metadata"], round(made["expires"] - made["started"])) == ({"for": "a\0b"}, 60)
    assert body(acme.agent.get("/v1/sandboxes")) == [body(acme.approver.get(box))] == [made]
    assert run(acme.agent, box, "echo hi")["stdout"] == "hi\n"
    assert acme.agent.delete(box).status_code == 204
    assert body(acme.agent.get("/v1/sandboxes")) == []
    for response in (
        acme.agent.get(box),
        acme.agent.delete(box),
        acme.agent.post(f"{box}/files/mkdir?path=a"),
    ):
        assert "was not found" in refusal(response, 404)


def test_a_timeout_can_be_moved_and_then_ends_it(acme, marker):
    box = create(acme.agent)
    run(acme.agent, box, f"setsid bash -c 'exec -a {marker} sleep 60' &")
    eventually(lambda: processes_with(marker))
    later = body(acme.agent.post(f"{box}/timeout", json={"timeout": 9000}))
    assert later == body(acme.agent.get(box)) and later["expires"] - later["started"] >= 9000
    body(acme.agent.post(f"{box}/timeout", json={"timeout": 0}))
    eventually(lambda: not processes_with(marker))
    refusal(acme.agent.get(box), 404)


@embedded
def test_a_result_has_the_librarys_fields_but_no_hints(acme):
    box = create(acme.agent)
    script = 'cat; printf "$A\\377"; pwd >&2; exit 3'
    result = run(acme.agent, box, ["bash", "-c", script], stdin="in", env={"A": "b"}, cwd="/tmp")
    assert set(result) == {*Result.__struct_fields__, "ok", "stdout", "stderr"} - {"hints"}
    assert (result["ok"], result["exit_code"], result["stderr"]) == (False, 3, "/tmp\n")
    assert (result["stdout"], b64decode(result["stdout_bytes"])) == ("inb\ufffd", b"inb\xff")
    assert run(acme.agent, box, "sleep 60", timeout=0.05)["limit"] == "time"
    assert cell(acme.agent, box, "y = x + 1", inputs={"x": 40})["ok"]
    assert cell(acme.agent, box, "y + 1")["value"] == 42
    failed = results.Result.model_validate(cell(acme.agent, box, "1 / 0"))
    assert (failed.ok, failed.error.name) == (False, "ZeroDivisionError")
    assert cell(acme.agent, box, "echo $0", language="bash")["ok"]


@embedded
def test_every_value_and_a_long_output_are_strict_json(acme):
    box = create(acme.agent)
    spellings = {
        "[float('nan'), -float('inf'), 2**70]": ["NaN", "-Infinity", 2**70],
        "{1: b'x', (2,): {3}, 2**20000: 2**20000}": {"1": "eA==", "(2,)": [3], "...": hex(2**20000)},
        "from datetime import *; date(2030, 1, 2), timedelta(1), 1j": ["2030-01-02", 86400, "1j"],
        "'\\ud800\\0'": "\ud800\0",
    }
    for code, value in spellings.items():
        text = acme.agent.post(f"{box}/run_code", json={"code": code}).text
        assert json.loads(text, parse_constant=pytest.fail)["value"] == value
    long = cell(acme.agent, box, "print('é😀\"' * 200_000)")
    assert long["stdout"] == b64decode(long["stdout_bytes"]).decode() == 'é😀"' * 200_000 + "\n"


@embedded
def test_bad_arguments_are_400_and_lose_nothing(acme):
    box = create(acme.agent)
    cell(acme.agent, box, "kept = 1")
    for path, content, cause in [
        (f"{box}/run", '{"command": "a\\u0000"}', "NUL"),
        (f"{box}/run", '{"command": "\\ud800"}', "surrogate"),
        (f"{box}/run", '{"command": []}', "no program"),
        (f"{box}/run", '{"command": "a", "timeout": NaN}', "timeout"),
        (f"{box}/run", '{"command": "a", "timeout": 1e300}', "timeout"),
        (f"{box}/run", '{"command": "a", "timeuot": 1}', "timeuot"),
        (f"{box}/run", '{"command": "a", "env": {"=": ""}}', "="),
        (f"{box}/run", '{"command"', "JSON"),
        (f"{box}/run_code", '{"code": "1", "language": "cobol"}', "cobol"),
        (f"{box}/run_code", '{"code": "1", "inputs": {"a b": 1}}', "a b"),
        (f"{box}/run_code", '{"code": "1", "inputs": {"a": ' + "[" * 300 + "]" * 300 + "}}", "deep"),
        ("/v1/sandboxes", '{"timeout": -1}', "timeout"),
        ("/v1/sandboxes", '{"policy": {"limits": {"tim": 1}}}', '"time"'),
        ("/v1/sandboxes", json.dumps({"metadata": {"a": "b" * 20_000}}), "metadata"),
    ]:
        response = acme.agent.post(path, content=content, headers={"Content-Type": "application/json"})
        assert cause in refusal(response, 400), content
    assert cell(acme.agent, box, "kept")["value"] == 1


@embedded
def test_hanging_up_stops_the_command(acme, marker):
    box = create(acme.agent)
    with running(acme, box, f"exec -a {marker} sleep 60"):
        eventually(lambda: processes_with(marker))
    eventually(lambda: not processes_with(marker))
    assert run(acme.agent, box, "true")["ok"]


@embedded
def test_calls_in_flight_are_bounded(acme, marker):
    box = create(acme.agent)
    with ExitStack() as calls:
        for _ in range(answers.MOST_CALLS):
            calls.enter_context(running(acme, box, ["bash", "-c", f"exec -a {marker} sleep 60"]))
        eventually(lambda: len(processes_with(marker)) == answers.MOST_CALLS)
        assert "in flight" in refusal(acme.agent.post(f"{box}/run", json={"command": "true"}), 429)
    eventually(lambda: acme.agent.post(f"{box}/run", json={"command": "true"}).is_success)


@embedded
def test_a_call_learns_why_its_sandbox_ended(acme, marker):
    box = create(acme.agent)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(acme.agent.post, f"{box}/run", json={"command": f"exec -a {marker} sleep 60"})
        eventually(lambda: processes_with(marker))
        assert acme.approver.delete(box).status_code == 204
        assert "ended it" in refusal(call.result(), 409)


@embedded
def test_files_go_in_and_come_out(acme):
    agent, data = acme.agent, os.urandom(5_000_000)
    files = (box := create(agent)) + "/files"
    pieces = (data[at : at + 70_000] for at in range(0, len(data), 70_000))
    assert agent.put(files, params={"path": "a/b", "mode": "750"}, content=pieces).status_code == 204
    assert run(agent, box, "stat -c '%s %a' a/b")["stdout"] == f"{len(data)} 750\n"
    got = agent.get(files, params={"path": "a/b"})
    assert got.content == data and got.headers["content-type"] == "application/octet-stream"
    assert agent.put(files, params={"path": "empty"}).status_code == 204
    assert agent.get(files, params={"path": "empty"}).raise_for_status().content == b""
    assert agent.post(f"{files}/mkdir", params={"path": "a/c"}).status_code == 204
    assert agent.post(f"{files}/move", json={"source": "empty", "destination": "a/c/d"}).status_code == 204
    listing = body(agent.get(f"{files}/list", params={"path": "a", "recursive": True}))
    assert [(each["path"], each["kind"]) for each in listing] == [
        ("b", "file"),
        ("c", "folder"),
        ("c/d", "file"),
    ]
    assert body(agent.get(f"{files}/stat", params={"path": "a/b"}))["size"] == len(data)
    refusal(agent.delete(files, params={"path": "a"}), 400)
    assert agent.delete(files, params={"path": "a", "recursive": True}).status_code == 204
    refusal(agent.get(files, params={"path": "a/b"}), 404)
    assert [each.get("bytes") for each in records(acme, action="files.read")[2::2]] == [0, len(data)]


@embedded
def test_file_calls_are_the_sandboxs_own(join, canary):
    agent = join({"limits": {"disk": "1MB"}}).agent
    files = create(agent) + "/files"
    refusal(agent.get(files, params={"path": str(canary)}), 404)
    refusal(agent.put(files, params={"path": "/usr/a"}, content=b"a"), 403)
    assert "NUL" in refusal(agent.get(files, params={"path": "a\0"}), 400)
    assert "directory" in refusal(agent.get(files, params={"path": "."}), 400)
    assert "space" in refusal(agent.put(files, params={"path": "a"}, content=bytes(2 << 20)), 400)


@embedded
def test_an_upload_that_is_cut_short_keeps_the_old_file(acme):
    box = create(acme.agent)
    run(acme.agent, box, "mkdir d; echo old > d/a")
    with begun(acme, f"PUT {box}/files?path=d/a", "Content-Length: 999999", content=b"new" * 100_000):
        eventually(lambda: run(acme.agent, box, "grep -rl new d")["ok"])
    eventually(lambda: run(acme.agent, box, "ls -A d; cat d/a")["stdout"] == "a\nold\n")


@embedded
def test_a_download_is_not_held_and_never_passes_for_whole(acme):
    def resident():
        return int(Path(f"/proc/{acme.served.process.pid}/statm").read_text().split()[1]) * 4096

    box = create(acme.agent)
    run(acme.agent, box, "truncate -s 1G big")
    before = resident()
    with acme.agent.stream("GET", f"{box}/files", params={"path": "big"}) as download:
        pieces, size = download.iter_bytes(), 0
        while size < 1 << 20:
            size += len(next(pieces))
        assert resident() - before < 100 << 20
        acme.approver.delete(box)
        with pytest.raises(httpx.RemoteProtocolError):
            sum(map(len, pieces))


def test_a_snapshot_outlasts_its_sandbox_and_counts_as_storage(acme, join):
    def stored():
        return body(agent.get("/v1/usage"))["allowances"]["storage"]["used"]

    agent, stranger = acme.agent, join().agent
    first = create(agent)
    cell(
        agent, first, "import os; x = 42; lost = (i for i in ()); open('a', 'wb').write(os.urandom(3 << 20))"
    )
    digest = run(agent, first, "sha256sum a")["stdout"]
    taken = body(agent.post(f"{first}/snapshots", json={"name": "v1.0"}), 201)
    report, path, which = taken.pop("report"), f"/v1/snapshots/{taken['id']}", {"snapshot": taken["id"]}
    assert "x" in report["variables"] and list(report["skipped"]) == ["lost"]
    assert (taken["name"], taken["sandbox"]) == ("v1.0", first.rpartition("/")[2])
    assert stored() == taken["size"] > 3 << 20
    agent.delete(first)

    assert body(agent.get("/v1/snapshots")) == [body(agent.get(path))] == [taken]
    assert body(agent.get("/v1/snapshots", params={"before": taken["id"]})) == []
    assert body(stranger.get("/v1/snapshots")) == []
    refusal(stranger.post(f"{create(stranger)}/restore", json=which), 404)
    refusal(stranger.delete(path), 404)

    second = create(agent)
    assert "x" in body(agent.post(f"{second}/restore", json=which))["variables"]
    assert (cell(agent, second, "x")["value"], run(agent, second, "sha256sum a")["stdout"]) == (42, digest)
    assert records(acme, action="restore", effect="allow")[0]["what"] == which
    assert agent.delete(path).status_code == 204
    assert stored() == 0
    refusal(agent.post(f"{second}/restore", json=which), 404)


def test_a_snapshot_is_its_tasks(acme):
    one, other = (acme.served.client(acme.issue(task=task)) for task in ("one", "other"))
    taken = body(one.post(f"{create(one)}/snapshots"), 201)
    assert body(other.get("/v1/snapshots")) == []
    refusal(other.post(f"{create(other)}/restore", json={"snapshot": taken["id"]}), 404)
    assert [each["task"] for each in body(acme.agent.get("/v1/snapshots"))] == ["one"]
    body(acme.agent.post(f"{create(acme.agent)}/restore", json={"snapshot": taken["id"]}))


@embedded
def test_a_damaged_snapshot_is_not_restored(acme):
    box = create(acme.agent)
    cell(acme.agent, box, "x = 1")
    which = {"snapshot": body(acme.agent.post(f"{box}/snapshots"), 201)["id"]}
    (kept,) = (path for path in acme.served.home.glob(f"**/{acme.name}/**/*") if path.is_file())
    kept.write_bytes(kept.read_bytes()[:-9])
    cell(acme.agent, box, "x = 2")
    message = refusal(acme.agent.post(f"{box}/restore", json=which), 400)
    assert "damaged" in message and str(acme.served.home) not in message
    assert cell(acme.agent, box, "x")["value"] == 2


@embedded
def test_the_openapi_document_is_open_and_true(join):
    acme = join({"commands": {"ask": ["ls"]}})
    document = body(acme.served.client().get("/openapi.json"))

    def check(client, method, template, content=None, **names):
        response = client.request(method, template.format(**names), json=content)
        operation = document["paths"][template.partition("?")[0]][method]
        assert operation["security"] == [{"key": []}, {"bearer": []}] and "422" not in operation["responses"]
        described = operation["responses"][status := str(response.status_code)]
        described = document["components"]["responses"][status] if "$ref" in described else described
        schema = described["content"]["application/json"]["schema"]
        jsonschema.validate(response.json(), schema | {"components": document["components"]})
        assert response.json(), "an empty list would fit any schema"
        return response.json()

    id, box = check(acme.agent, "post", "/v1/sandboxes")["id"], "/v1/sandboxes/{sandbox}"
    assert check(acme.admin, "post", f"{box}/run", {"command": "ls"}, sandbox=id)["code"] == 403
    with running(acme, box.format(sandbox=id), "ls"):
        eventually(lambda: body(acme.admin.get("/v1/approvals")))
    check(acme.agent, "post", f"{box}/run", {"command": "touch a"}, sandbox=id)
    check(acme.agent, "post", f"{box}/snapshots", sandbox=id)
    check(acme.agent, "get", f"{box}/files/list", sandbox=id)
    check(acme.admin, "post", "/v1/keys", {})
    for name in (
        "sandboxes",
        "snapshots",
        "approvals?state=all",
        "records",
        "records/chain",
        "keys",
        "policy",
    ):
        assert "code" not in check(acme.admin, "get", f"/v1/{name}")
