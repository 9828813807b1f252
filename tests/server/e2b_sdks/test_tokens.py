"""What a sandbox's tokens open, and for how long."""

import asyncio

import httpx
import pytest
from parts import eventually

embedded = pytest.mark.parametrize("stores", ["embedded"])


@embedded
def test_the_traffic_token_opens_contexts_and_nothing_else(server, box):
    client, token = server.client(), box.traffic_access_token
    assert client.get("/contexts", headers={"E2B-Traffic-Access-Token": token}).status_code == 200
    assert client.get("/contexts", headers={"E2b-Sandbox-Id": box.sandbox_id}).status_code == 401
    for method, path in (("POST", "/execute"), ("GET", "/files?path=x"), ("POST", "/process.Process/List")):
        for header, status in (("E2B-Traffic-Access-Token", 401), ("X-Access-Token", 502)):
            assert client.request(method, path, headers={header: token}).status_code == status


@embedded
def test_a_token_is_for_one_sandbox_and_dies_with_it(sdk, server, box):
    client, other = server.client(), sdk.e2b.Sandbox.create()
    headers = {"X-Access-Token": box._envd_access_token}
    assert client.get("/health", headers=headers).is_success
    astray = client.get("/health", headers=headers | {"E2b-Sandbox-Id": other.sandbox_id})
    box.kill()
    for answer in (astray, client.get("/health", headers=headers)):
        assert answer.status_code == 502
        assert "was not found" in answer.json()["message"]


@embedded
def test_only_an_agents_key_receives_tokens(acme, box):
    path = f"/sandboxes/{box.sandbox_id}"
    assert acme.agent.get(path).json()["envdAccessToken"] == box._envd_access_token
    for overseer in (acme.approver, acme.admin):
        assert overseer.post(f"{path}/connect", json={}).status_code == 403
        for seen in (overseer.get(path).text, overseer.get("/v2/sandboxes").text):
            assert box.sandbox_id in seen
            assert "Token" not in seen


def logins(member):
    return [each["record"] for each in member.admin.get("/v1/records", params={"action": "login"}).json()]


@embedded
def test_a_wrong_token_is_a_failed_login_and_a_late_one_is_not(sdk, server, acme, box):
    from fumehood.server.damper import BURST

    (dead := sdk.e2b.Sandbox.create()).kill()
    token, id = box._envd_access_token, box.sandbox_id
    # An address of its own, so that no other test is slowed or counted.
    transport = httpx.HTTPTransport(local_address="127.0.0.77")
    with httpx.Client(base_url=server.url, transport=transport, trust_env=False, timeout=60) as client:

        def ask(token):
            answer = client.get("/health", headers={"X-Access-Token": token})
            return answer.status_code, answer.text.replace(token.partition(".")[0], "ID")

        late = {ask(dead._envd_access_token) for _ in range(BURST + 1)}
        assert {ask(token + "0"), ask(f"{dead.sandbox_id}.guess")} == late
        (login,) = eventually(lambda: logins(acme))
        assert (login["sandbox"], login["client"], login["effect"]) == (id, "127.0.0.77", "deny")
        for _ in range(BURST - 3):  # These count too, or the delay would tell which sandboxes there are.
            ask("nothing.guess")
        for _ in range(2):  # The last of the burst, and the first that is damped.
            assert {ask(f"{id}.guess")} == late
        assert ask(token)[0] == 204
    acme.agent.get("/v1/sandboxes", headers={"Fumehood-Task": "last"})
    eventually(lambda: acme.admin.get("/v1/records", params={"task": "last"}).json())
    assert len(logins(acme)) == 2


@pytest.mark.asyncio
async def test_revoking_a_key_ends_its_tokens_and_their_open_calls(sdk, acme, async_box, guest):
    joined = await sdk.interpreter.AsyncSandbox.connect(async_box.sandbox_id, api_key=guest.key)
    begun, ended = asyncio.Event(), asyncio.Queue()
    command = await joined.commands.run("sleep 300", background=True, timeout=0)
    await joined.files.watch_dir("~", on_event=print, on_exit=ended.put_nowait, timeout=0)
    code = "import time; print(); time.sleep(300)"
    cell = asyncio.create_task(joined.run_code(code, on_stdout=lambda _: begun.set()))
    await begun.wait()
    guest.revoke()
    for call in (command.wait, joined.is_running):
        with pytest.raises(sdk.e2b.AuthenticationException, match="revoked"):
            await call()
    assert "revoked" in str(await ended.get())
    assert ((await cell).error.name, (await cell).error.value) == ("Denied", "the key was revoked")
    assert (await async_box.run_code("time.__name__")).text == "time"
    assert [each.pid for each in await async_box.commands.list()] == [command.pid]


@embedded
def test_revoking_a_key_ends_its_upload(sdk, server, box, guest):
    url = sdk.e2b.Sandbox.connect(box.sandbox_id, api_key=guest.key).upload_url("x")
    box.files.write("x", "old")
    watch = box.commands.run("until ls -A | grep -q ^.fumehood-; do sleep 0.02; done", background=True)

    def body():
        yield b"new"
        watch.wait()
        guest.revoke()
        eventually(lambda: "fumehood" not in box.commands.run("ls -A").stdout)

    assert server.client().post(url, content=body()).status_code == 401
    assert box.files.read("x") == "old"
