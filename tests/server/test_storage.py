"""Agents' storage: as tools, as routes, and as functions in cells."""

import asyncio
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from parts import eventually
from server.keeping import blobs, call, holding, small_plan, stored, unfinished

embedded = pytest.mark.parametrize("stores", ["embedded"])


def keys(client, **query):
    return [item["key"] for item in client.get("/v1/storage", params=query).json()]


def test_objects_stream_in_and_out_and_are_counted(server, acme, request):
    data = os.urandom(3_500_000)
    pieces = (data[at : at + 70_000] for at in range(0, len(data), 70_000))
    assert acme.agent.put("/v1/storage/a/b.bin", content=pieces).json()["size"] == len(data)
    got = acme.agent.get("/v1/storage/a/b.bin")
    assert (got.content, got.headers["content-type"]) == (data, "application/octet-stream")
    assert stored(acme) == len(data)

    acme.agent.put("/v1/storage/a/b.bin", content=b"")
    assert acme.agent.get("/v1/storage/a/b.bin").content == b""
    assert (stored(acme), len(blobs(acme, request))) == (1024, 1)
    assert [acme.agent.delete("/v1/storage/a/b.bin").status_code for _ in "12"] == [204, 404]
    assert (stored(acme), blobs(acme, request), unfinished(acme)) == (0, [], 0)


def test_keys_are_listed_exactly_and_in_one_order(acme):
    names = ["B", "a", "a%b", "a/1", "a/2", "a_b", "b", "é"]
    for name in reversed(names):
        assert call(acme.agent, "storage_put", key=name, data=name)["key"] == name
    assert keys(acme.agent) == names
    assert [keys(acme.agent, prefix=each) for each in ("a%", "b", "\0")] == [["a%b"], ["b"], []]
    assert keys(acme.agent, prefix="a/", after="a/1") == ["a/2"]


def test_each_tenant_and_each_task_has_its_own(server, join, request):
    acme, other = join(), join()
    first, second = (server.client(acme.issue(task=task)) for task in ("one", "two"))
    missing = second.get("/v1/storage/plan").json()
    first.put("/v1/storage/plan", content=b"first")
    for stranger in (second, other.agent, acme.agent):
        assert stranger.get("/v1/storage/plan").json() == missing
        assert (keys(stranger), stranger.delete("/v1/storage/plan").status_code) == ([], 404)
        stranger.put("/v1/storage/plan", content=b"theirs")
    assert first.get("/v1/storage/plan").content == b"first"
    assert acme.agent.get("/v1/storage/plan", headers={"Fumehood-Task": "one"}).content == b"first"
    assert second.get("/v1/storage/plan", headers={"Fumehood-Task": "one"}).status_code == 403
    assert (len(blobs(acme, request)), len(blobs(other, request))) == (3, 1)


def test_no_key_climbs_out_or_is_part_of_a_path(acme, request):
    for key in ("../x", "/x", "a/../../x", "a//b", "a/", ".", "", "a\0b", "a\nb", "\ud800", "k" * 513):
        assert "is not a key" in call(acme.agent, "storage_put", 400, key=key, data="x")
    assert acme.agent.put("/v1/storage/%2e%2e/x", content=b"x").status_code == 400
    call(acme.agent, "storage_put", key="..\\canary/%2e%2e", data="x")
    [name] = blobs(acme, request)
    assert len(bytes.fromhex(name)) == 16


def test_racing_writers_leave_one_whole_object(acme, request):
    def write_and_read(number):
        acme.agent.put("/v1/storage/k", content=bytes([number]) * 5000).raise_for_status()
        return acme.agent.get("/v1/storage/k").raise_for_status().content

    with ThreadPoolExecutor(8) as pool:
        assert all(got == got[:1] * 5000 for got in pool.map(write_and_read, range(16)))
    assert (stored(acme), len(blobs(acme, request))) == (5000, 1)


def begin_upload(member, key, size):
    """It sends the first of its bytes, and no more."""
    link = socket.create_connection(("127.0.0.1", int(member.served.port)), timeout=60)
    head = f"PUT /v1/storage/{key} HTTP/1.1\r\nHost: localhost\r\nX-API-Key: {member.keys['agent']}\r\n"
    link.sendall(f"{head}Content-Length: {size}\r\n\r\nx".encode())
    return link


def test_an_upload_that_is_cut_short_changes_nothing(acme, request):
    acme.agent.put("/v1/storage/k", content=b"o" * 2000)
    with begin_upload(acme, "k", 100_000):
        eventually(lambda: stored(acme) == 102_000)
    eventually(lambda: not unfinished(acme))
    assert (stored(acme), len(blobs(acme, request))) == (2000, 1)
    assert acme.agent.get("/v1/storage/k").content == b"o" * 2000


def test_the_quota_holds_and_a_crash_strands_nothing(serve, tmp_path, request):
    server = serve("--plans", small_plan(tmp_path))
    acme = server.tenant(plan="small")

    def put(number):
        return acme.agent.put(f"/v1/storage/{number}", content=b"x" * 300_000).status_code

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(put, range(8))) == [200] * 3 + [429] * 5
    assert acme.agent.put("/v1/storage/chunked", content=iter([b"x" * 200_000])).status_code == 429
    with begin_upload(acme, "unread", 200_000) as link:
        assert link.recv(12) == b"HTTP/1.1 429"

    with begin_upload(acme, "cut", 100_000):
        eventually(lambda: stored(acme) == 1_000_000)
        server.process.kill()
        server.process.wait()
    assert unfinished(acme) == 1
    server.start()
    eventually(lambda: not unfinished(acme))
    assert (stored(acme), len(blobs(acme, request)), len(keys(acme.agent))) == (900_000, 3, 3)

    for key in keys(acme.agent):
        acme.agent.delete(f"/v1/storage/{key}")
    call(acme.agent, "sql_execute", statement="create table t (x text)")
    numbers = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 2000)"
    filling = f"{numbers} insert into t select $1 from n"
    assert "storage" in call(acme.agent, "sql_execute", 429, statement=filling, parameters=["x" * 1000])
    assert call(acme.agent, "sql_query", statement="select count(*) from t")["rows"] == [[0]]
    assert call(acme.agent, "sql_execute", statement=filling, parameters=["x" * 200])["changed"] == 2000
    assert (full := stored(acme)) > 400_000
    call(acme.agent, "sql_execute", statement="drop table t")
    assert stored(acme) < full - 400_000


@embedded
def test_the_tools_are_functions_in_cells_and_their_results_taint(join):
    acme = join({"tools": {"storage_delete": {"tainted": "ask"}}, "approvals": {"timeout": "10ms"}})
    task = {"Fumehood-Task": "report 1"}
    box = acme.agent.post("/v1/sandboxes", json={}, headers=task).json()["id"]

    def cell(code, language="python"):
        body = {"code": code, "language": language}
        return acme.agent.post(f"/v1/sandboxes/{box}/run_code", json=body).json()

    assert cell("storage_put('k', b'\\xff\\0'); storage_delete('other')")["value"] is False
    assert cell("list(storage_get('k', binary=True))")["value"] == [255, 0]
    assert "binary" in cell("storage_get('k')")["error"]["message"]
    assert "untrusted text from storage_get" in cell("storage_delete('k')")["error"]["message"]
    assert cell("sql_query('select $1 + 1 as n', [41])['rows']")["value"] == [[42]]
    assert cell("storage_put n 123 >/dev/null; storage_get n", "bash")["stdout"] == "123\n"
    assert acme.agent.get("/v1/storage/k", headers=task).content == b"\xff\0"
    answer = acme.agent.post("/v1/tools/storage_get", json={"key": "k", "binary": True}, headers=task)
    assert answer.json() == {"result": "/wA=", "encoding": "base64"}


@embedded
def test_a_sandbox_has_the_tools_only_if_its_key_has(server, acme):
    for scopes, error in ((["sandboxes"], "NameError"), (["sandboxes", "tools"], None)):
        client = server.client(acme.issue(scopes=scopes))
        box = client.post("/v1/sandboxes", json={}).json()["id"]
        result = client.post(f"/v1/sandboxes/{box}/run_code", json={"code": "storage_list()"}).json()
        assert (result["error"] and result["error"]["name"]) == error


@embedded
def test_the_policy_decides_for_tools_and_routes_alike(join):
    tools = {"storage_put": {"when": "args.key.startsWith('out/')"}, "sql_execute": {"tier": 4}}
    acme = join({"tools": tools | {"storage_get": {"tier": 4}}, "approvals": {"tiers": {"4": "deny"}}})
    offered = {tool["name"]: tool for tool in acme.agent.get("/v1/tools").json()}
    assert set(offered) == {"sql_query", "storage_put", "storage_list", "storage_delete"}
    assert offered["storage_put"]["schema"]["required"] == ["key", "data"]

    assert acme.agent.put("/v1/storage/in/x", content=b"x").json()["rule"] == "tools.storage_put.when"
    assert acme.agent.put("/v1/storage/out/x", content=b"x" * 5_000_000).is_success
    assert acme.agent.get("/v1/storage/out/x").json()["rule"] == "tools.storage_get.tier"
    assert "is not declared" in call(acme.agent, "rm", 403)
    assert "'key' is missing" in call(acme.agent, "storage_delete", 400)
    assert "no argument 'session'" in call(acme.agent, "storage_list", 400, session="other")
    assert acme.admin.get("/v1/storage").status_code == 403

    records = acme.admin.get("/v1/records", params={"action": "tool", "text": "storage_put"}).text
    assert "in/x" in records
    assert "(a stream of 5000000 bytes)" in records


@embedded
def test_a_stream_does_not_pass_a_filter_or_a_condition_unseen(join):
    address = b"write to ada@example.com"
    reading = join({"filters": {"output": ["pii"]}}).agent
    writing = join({"filters": {"arguments": ["pii"]}}).agent
    for client in (reading, writing):
        for data in (address, address + b" \xff"):
            put = client.put("/v1/storage/k", content=data)
            got = client.get("/v1/storage/k")
            assert put.is_success
            assert got.content.startswith(b"write to ")
            assert b"ada@" not in got.content
    limited = join({"tools": {"storage_put": {"when": "size(args.data) < 50"}}}).agent
    sizes = (49, 50, 5_000_000)
    assert [limited.put("/v1/storage/k", content=b"x" * n).status_code for n in sizes] == [200, 403, 413]


@embedded
def test_an_approval_holds_the_request(join):
    acme = join({"tools": {"storage_put": {"tier": 3}, "storage_delete": {"tier": 3}}})
    with holding(acme, "approve") as pool:
        putting = pool.submit(acme.agent.put, "/v1/storage/k", content=b"kept")
    assert putting.result().json()["size"] == 4
    with holding(acme, "deny") as pool:
        deleting = pool.submit(call, acme.agent, "storage_delete", 403, key="k")
    assert "denied" in deleting.result()
    assert keys(acme.agent) == ["k"]


@embedded
def test_a_tenant_has_only_so_many_uploads_open(join):
    acme, other = join(), join()
    links = [begin_upload(acme, number, 2000) for number in range(32)]
    eventually(lambda: unfinished(acme) == 32)
    assert acme.agent.put("/v1/storage/k", content=b"x").status_code == 429
    assert other.agent.put("/v1/storage/k", content=b"x").is_success
    for link in links:
        link.close()
    eventually(lambda: acme.agent.put("/v1/storage/k", content=b"x").is_success)


def test_a_download_that_is_not_read_lets_go_of_its_object(monkeypatch):
    from fumehood.server.kit import routes

    async def pieces():
        while True:
            yield b"x"

    async def send(message):
        if message.get("body"):
            await asyncio.Event().wait()

    async def download():
        response = routes._Download(opened := pieces(), 9)
        scope = {"type": "http", "asgi": {"spec_version": "2.3"}}
        await asyncio.wait_for(response(scope, asyncio.Event().wait, send), 30)
        return await anext(opened, "closed")

    monkeypatch.setattr(routes, "_STALL", 0.01)
    assert asyncio.run(download()) == "closed"


def test_only_the_ready_tools_are_withheld():
    from fumehood import Gate
    from fumehood.server.kit import Kit, Tools

    Tools("acme", None, None).register(gate := Gate())
    gate.tool(lambda: None, name="register", tier=0)
    assert list(Kit.withhold(None, gate).session().tools()) == ["register"]
