"""E2B's control plane, through its SDKs."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from parts import eventually

embedded = pytest.mark.parametrize("stores", ["embedded"])


def run(member, box, command):
    return member.agent.post(f"/v1/sandboxes/{box.sandbox_id}/run", json={"command": command}).json()


def left(box):
    return (box.get_info().end_at - datetime.now(UTC)).total_seconds()


def ids(sdk, *query, **options):
    pages, found = sdk.e2b.Sandbox.list(*query, **options), []
    while pages.has_next:
        found.append([info.sandbox_id for info in pages.next_items()])
    return found


@pytest.mark.parametrize(("module", "template"), [("e2b", "base"), ("interpreter", "code-interpreter-v1")])
def test_a_life(sdk, module, template):
    Sandbox = getattr(sdk, module).Sandbox
    with Sandbox.create(metadata={"user": "ada"}, envs={"GREETING": "hi"}) as box:
        info = box.get_info()
        assert (info.template_id, info.metadata, info.state) == (template, {"user": "ada"}, "running")
        assert Sandbox.connect(box.sandbox_id).commands.run("echo $GREETING").stdout == "hi\n"
        assert box.is_running()
    assert not box.is_running()
    assert not box.kill()
    for call in (box.get_info, box.connect, box.get_metrics, lambda: box.set_timeout(9)):
        with pytest.raises(sdk.e2b.SandboxNotFoundException):
            call()


@pytest.mark.parametrize("module", ["e2b", "interpreter"])
@pytest.mark.asyncio
async def test_a_life_on_asyncio(sdk, module):
    Sandbox = getattr(sdk, module).AsyncSandbox
    async with await Sandbox.create(envs={"GREETING": "hi"}) as box:
        await box.set_timeout(9000)
        (info,) = await Sandbox.list().next_items()
        assert info.end_at == (await box.get_info()).end_at > info.started_at + timedelta(seconds=8999)
        again = await Sandbox.connect(box.sandbox_id)
        assert (await again.commands.run("echo $GREETING")).stdout == "hi\n"
        assert (await box.get_metrics())[-1].mem_used
        with pytest.raises(sdk.e2b.SandboxException, match="pausing is not supported"):
            await box.pause()
    assert not await box.is_running()


def test_only_set_timeout_shortens_a_life(sdk, acme):
    box = sdk.e2b.Sandbox.create(timeout=5000)
    box.connect(timeout=10)
    assert acme.agent.post(f"/sandboxes/{box.sandbox_id}/refreshes").status_code == 204
    assert 4000 < left(box) <= 5000
    box.connect(timeout=7000)
    assert 6000 < left(box) <= 7000
    acme.agent.post(f"/sandboxes/{box.sandbox_id}/refreshes", json={"duration": 9000})
    assert left(box) > 8000
    box.set_timeout(0)
    eventually(lambda: not box.is_running())


@embedded
def test_the_policys_lifetime_shows_as_the_end(sdk, join):
    sdk.aim(join({"limits": {"lifetime": "100s"}}))
    assert left(sdk.e2b.Sandbox.create(timeout=5000)) <= 100


def test_listing(sdk):
    Query, State, odd = sdk.e2b.SandboxQuery, sdk.e2b.SandboxState, {"a b&c": "50%25 é=+"}
    first, second = (sdk.e2b.Sandbox.create(metadata=each).sandbox_id for each in (odd, {"a b&c": ""}))
    third = sdk.interpreter.Sandbox.create(metadata=odd | {"more": "1"}).sandbox_id
    assert ids(sdk, limit=2) == [[third, second], [first]]
    assert ids(sdk, limit=1, order="asc") == [[first], [second], [third]]
    assert ids(sdk, Query(metadata=odd)) == [[third, first]]
    assert ids(sdk, Query(metadata={"a b&c": ""}, state=[State.RUNNING, State.PAUSED])) == [[second]]
    assert ids(sdk, Query(state=[State.PAUSED])) == [[]]
    assert ids(sdk, Query(template="base")) == [[second, first]]
    assert ids(sdk, Query(started_after=sdk.e2b.Sandbox.get_info(second).started_at)) == [[third, second]]
    pages = sdk.e2b.Sandbox.list(limit=1)
    sdk.e2b.Sandbox.kill(pages.next_items()[0].sandbox_id)
    assert pages.next_items()[0].sandbox_id == second


def test_metadata_names_the_task(sdk, acme):
    mail, _ = (sdk.e2b.Sandbox.create(metadata={"task": task}) for task in ("mail", "books"))
    key = acme.issue(task="mail")
    assert ids(sdk, api_key=key) == [[mail.sandbox_id]]
    with pytest.raises(sdk.e2b.SandboxException, match="can name no other"):
        sdk.e2b.Sandbox.create(metadata={"task": "books"}, api_key=key)


@pytest.mark.asyncio
@embedded
async def test_an_idempotency_key_makes_one_sandbox(sdk, join):
    create = sdk.e2b.AsyncSandbox.create
    one, other = await asyncio.gather(create(idempotency_key="k"), create(idempotency_key="k"))
    assert ids(sdk) == [[one.sandbox_id]] == [[other.sandbox_id]]
    with pytest.raises(sdk.e2b.SandboxException, match="other options"):
        await create(idempotency_key="k", timeout=7)
    sdk.aim(join())
    assert (await create(idempotency_key="k")).sandbox_id != one.sandbox_id


@embedded
def test_limits_can_be_lowered_and_metrics_follow_the_work(sdk, acme):
    box = sdk.e2b.Sandbox.create(cpu_count=1, memory_mb=400)
    (idle,), info = box.get_metrics(), box.get_info()
    assert (info.cpu_count, info.memory_mb, idle.cpu_count, idle.mem_total) == (1, 400, 1, 400 << 20)
    run(acme, box, "head -c 20M /dev/zero > big")
    box.commands.run("python3 -c 'held = b\"x\" * (60 << 20)\nwhile True: pass'", background=True)
    eventually(
        lambda: (now := box.get_metrics()[-1]).mem_used > idle.mem_used + (70 << 20) and now.cpu_used_pct
    )
    latest = box.get_metrics()[-1]
    assert 20 << 20 <= latest.disk_used - idle.disk_used < 21 << 20 < latest.disk_total <= 400 << 20
    assert 20 << 20 <= latest.mem_cache + (1 << 20) < latest.mem_used
    assert box.get_metrics(end=idle.timestamp - timedelta(seconds=2)) == []
    assert box.get_metrics(start=latest.timestamp + timedelta(hours=1)) == []


def test_a_snapshot_of_files_is_a_template(sdk, acme, join, box):
    run(acme, box, "echo kept > note")
    first, second = (box.create_snapshot(name, mode="filesystem") for name in ("notes", None))
    for name in (first.snapshot_id, "notes"):
        assert run(acme, sdk.e2b.Sandbox.create(name), "cat note")["stdout"] == "kept\n"
    pages = box.list_snapshots(limit=1)
    assert [pages.next_items(), pages.next_items(), pages.has_next] == [[second], [first], False]
    assert box.list_snapshots(name="notes").next_items() == [first]
    stranger = {"api_key": join().keys["agent"]}
    with pytest.raises(sdk.e2b.SandboxException, match="was not found"):
        sdk.e2b.Sandbox.create(first.snapshot_id, **stranger)
    deleted = [sdk.e2b.Sandbox.delete_snapshot(first.snapshot_id, **who) for who in (stranger, {}, {})]
    assert deleted == [False, True, False]


@embedded
def test_options_that_are_not_honoured_make_no_sandbox(sdk):
    for options, words in (
        ({"template": "desktop"}, "template 'desktop' was not found"),
        ({"mcp": {"duckduckgo": {}}}, "no MCP gateway"),
        ({"lifecycle": {"on_timeout": "pause"}}, "cannot be paused"),
        ({"volume_mounts": {"/data": "v"}}, "no volumes"),
        ({"network": {"https_ports": [8443]}}, "plain HTTP"),
        ({"network": {"dns_servers": ["192.0.2.1"]}}, "dnsServers"),
        ({"network": {"expose_localhost_ports": False}}, "expose_localhost_ports"),
        ({"network": {"allow_public_traffic": True}}, "network.publish"),
        ({"network": {"allow_out": ["a.test"]}}, "beyond this tenant's policy"),
        ({"network": {"allow_out": ["192.0.2.1"], "deny_out": ["192.0.2.0/24"]}}, "exceptions"),
        ({"network": {"deny_out": ["http://a.test/"]}}, "is a URL"),
        ({"memory_mb": 1 << 20}, "limits.memory"),
        ({"cpu_count": 4096}, "limits.cpus"),
        ({"timeout": 10**6}, "timeout"),
        ({"envs": {"A": "\0"}}, "env.set"),
    ):
        with pytest.raises(sdk.e2b.SandboxException, match=words):
            sdk.e2b.Sandbox.create(**options)
    assert ids(sdk) == [[]]
    sdk.e2b.Sandbox.create(lifecycle={"on_timeout": "kill", "auto_resume": False})


@embedded
def test_calls_that_are_not_supported_say_so(sdk, box):
    e2b = sdk.e2b
    for call in (
        box.pause,
        box.fork,
        box.create_snapshot,
        lambda: box.set_paused_retention(7200),
        lambda: box.update_network({"allow_internet_access": False}),
        lambda: e2b.Template.build(e2b.Template().from_base_image(), "mine"),
        lambda: e2b.Template.exists("mine"),
        lambda: e2b.Template.remove_tags("mine", "v1"),
        lambda: e2b.Volume.create("mine"),
        lambda: e2b.Secret.create("mine", "value"),
    ):
        with pytest.raises(Exception, match="is not supported"):
            call()
    assert box.is_running()


@embedded
def test_network_rules_narrow_the_ceiling(sdk, join, server):
    hosts = {"a.test": "127.0.0.1", "b.test": "127.0.0.1", "c.test": "127.0.0.1"}
    allowed = [f"{name}:{server.port}" for name in ("a.test", "b.test")]
    sdk.aim(member := join({"network": {"allow": allowed, "hosts": hosts}}))
    probe = f"for h in a b c; do (exec 3<>/dev/tcp/$h.test/{server.port}) 2>/dev/null && printf $h; done"
    for options, reached in (
        ({"allow_internet_access": True}, "ab"),
        ({"allow_internet_access": False}, ""),
        ({"network": {"deny_out": ["0.0.0.0/0"]}}, ""),
        ({"network": {"deny_out": ["0.0.0.0/0"], "allow_out": ["b.test"]}}, "b"),
        ({"network": {"deny_out": ["0.0.0.0/0"], "allow_out": ["0.0.0.0/0"]}}, "ab"),
        ({"network": {"allow_out": ["a.test"]}}, "a"),
        ({"network": {"deny_out": ["a.test", "2001:db8::/32"]}}, "b"),
    ):
        box = sdk.e2b.Sandbox.create(**options)
        assert run(member, box, probe)["stdout"] == reached, options
        info = box.get_info()
        assert info.network == options.get("network")
        assert info.allow_internet_access == options.get("allow_internet_access")


@embedded
def test_with_no_domain_an_address_leads_nowhere(box):
    assert box.get_host(80) == f"80-{box.sandbox_id}.the-server-has-no-domain.invalid"


@embedded
def test_the_routes_of_older_sdks(acme):
    body = {"templateID": "base", "autoPause": False, "secure": False, "metadata": {"a": "b"}, "envVars": {}}
    made = acme.agent.post("/sandboxes", json=body).json()
    path = f"/sandboxes/{made['sandboxID']}"
    assert acme.agent.post(f"{path}/connect", json={"timeout": 9}).json() == made
    assert acme.agent.post(f"{path}/resume", json={}).status_code == 409
    assert [len(acme.agent.get("/sandboxes", params={"metadata": q}).json()) for q in ("a=b", "a=c")] == [
        1,
        0,
    ]
