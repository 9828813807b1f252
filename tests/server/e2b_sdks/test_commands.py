"""Commands and terminals, through E2B's SDK."""

import json
import struct

import pytest
from parts import eventually

embedded = pytest.mark.parametrize("stores", ["embedded"])


def test_a_command_streams_and_ends(sdk, box):
    said = []
    result = box.commands.run(
        "echo $A $PWD é; echo no >&2", envs={"A": "1"}, cwd="/tmp", on_stdout=said.append
    )
    assert (result.stdout, result.stderr, result.exit_code) == ("1 /tmp é\n", "no\n", 0)
    assert "".join(said) == result.stdout
    with pytest.raises(sdk.e2b.CommandExitException) as failure:
        box.commands.run("cat; exit 3")
    assert failure.value.exit_code == 3


@embedded
def test_long_output_arrives_whole(box):
    assert box.commands.run("seq 400000").stdout.split() == list(map(str, range(1, 400001)))


@embedded
def test_what_cannot_start_says_why(sdk, box):
    with pytest.raises(sdk.e2b.InvalidArgumentException, match="cannot enter /nowhere"):
        box.commands.run("true", cwd="/nowhere")
    with pytest.raises(sdk.e2b.InvalidArgumentException, match="never as root"):
        box.commands.run("true", user="root")
    with pytest.raises(sdk.e2b.InvalidArgumentException, match="NUL"):
        box.commands.run("a\0")
    assert box.commands.run("whoami", user="user", cwd="~").stdout == "user\n"


def test_a_background_command_takes_input_and_can_be_rejoined(box):
    first = box.commands.run("read a; echo $$ $a; cat", background=True, stdin=True)
    first.disconnect()
    assert [(each.pid, each.args[-1][:4]) for each in box.commands.list()] == [(first.pid, "read")]
    second = box.commands.connect(first.pid)
    box.commands.send_stdin(first.pid, "one\n")
    box.commands.stream_input(first.pid, [b"two", "three"])
    box.commands.close_stdin(first.pid)
    assert second.wait().stdout == f"{first.pid} one\ntwothree"
    assert box.commands.list() == []


@embedded
def test_kill_ends_the_children_too(sdk, box):
    handle = box.commands.run("sleep 71 & sleep 72", background=True)
    with pytest.raises(sdk.e2b.InvalidArgumentException, match="stdin=True"):
        handle.send_stdin("x")
    assert handle.kill()
    with pytest.raises(sdk.e2b.CommandExitException) as failure:
        handle.wait()
    assert failure.value.exit_code == -1
    assert not handle.kill()
    eventually(lambda: "sleep 7" not in box.commands.run("ps ax").stdout)


@embedded
def test_a_timeout_ends_the_command(sdk, box):
    with pytest.raises(sdk.e2b.TimeoutException):
        box.commands.run("sleep 73", timeout=0.3)
    eventually(lambda: not box.commands.list())


def test_a_terminal(sdk, box):
    handle, shown = box.pty.create(sdk.e2b.PtySize(rows=10, cols=50)), []
    box.pty.resize(handle.pid, sdk.e2b.PtySize(rows=33, cols=101))
    box.pty.send_stdin(handle.pid, b"stty size; exit\n")
    handle.wait(on_pty=shown.append)
    assert b"33 101\r\n" in b"".join(shown)


def test_a_sandbox_that_dies_beneath_a_command(sdk, box):
    handle = box.commands.run("sleep 60", background=True)
    assert box.is_running()
    box.kill()
    with pytest.raises(sdk.e2b.TimeoutException, match="was not found"):
        handle.wait()
    with pytest.raises(sdk.e2b.TimeoutException, match="was not found"):
        box.commands.run("true")
    assert not box.is_running()


@embedded
def test_the_command_rules_hold_and_no_profile_evades_them(sdk, join):
    sdk.aim(join({"commands": {"allow": ["echo"]}}))
    box = sdk.e2b.Sandbox.create()
    box.files.write(".profile", "touch evaded")
    assert box.commands.run("echo hi").stdout == "hi\n"
    assert not box.files.exists("evaded")
    with pytest.raises(sdk.e2b.SandboxException, match=r"denied by commands\.allow"):
        box.commands.run("touch x")


@pytest.mark.parametrize("action", ["redact", "block"])
@embedded
def test_output_is_filtered(sdk, join, action):
    sdk.aim(join({"filters": {"output": [{"scan": "pii", "action": action}]}}))
    box = sdk.e2b.Sandbox.create()
    assert box.commands.run("echo plain").stdout == "plain\n"
    said = []
    try:
        box.commands.run("printf bo@; sleep 0.1; echo example.com", on_stdout=said.append)
    except sdk.e2b.SandboxException as error:
        said.append(str(error))
    assert "bo@" not in "".join(said)
    assert {"redact": "REDACTED", "block": "denied by filters.output"}[action] in "".join(said)


@pytest.mark.asyncio
async def test_asyncio(sdk, async_box):
    said = []
    handle = await async_box.commands.run("cat", background=True, stdin=True, on_stdout=said.append)
    await handle.send_stdin("hello")
    await handle.close_stdin()
    assert (await handle.wait()).stdout == "".join(said) == "hello"
    terminal = await async_box.pty.create(sdk.e2b.PtySize(rows=5, cols=20), on_data=lambda _: None)
    assert await async_box.pty.kill(terminal.pid)
    with pytest.raises(sdk.e2b.CommandExitException):
        await terminal.wait()


def framed(message):
    return struct.pack(">BI", 0, len(data := json.dumps(message).encode())) + data


@embedded
def test_sigterm_can_be_caught(server, box):
    handle = box.commands.run("trap 'exit 7' TERM; echo ready; sleep 60 & wait", background=True)
    next(iter(handle))
    sent = server.client().post(
        "/process.Process/SendSignal",
        json={"process": {"pid": handle.pid}, "signal": "SIGNAL_SIGTERM"},
        headers={"X-Access-Token": box._envd_access_token},
    )
    assert sent.status_code == 200
    with pytest.raises(Exception, match="code 7"):
        handle.wait()


@embedded
def test_a_malformed_start_is_refused(server, box):
    headers = {"X-Access-Token": box._envd_access_token, "Content-Type": "application/connect+json"}
    client = server.client()
    for body in (
        b"",
        b"\0\0\0",
        b"\1\0\0\0\2{}",
        b"\0\xff\xff\xff\xff",
        framed([]),
        framed({"process": {"cmd": "ls"}}) * 2,
        framed({"process": {"cmd": "ls"}, "tag": "x" * 257}),
        framed({"process": {"cmd": ""}}),
        framed({"process": {"cmd": "\ud800"}}),
        framed({"process": {"cmd": "ls", "envs": {"=": ""}}}),
        framed({"process": {"cmd": "ls"}, "pty": {"size": {"rows": 1 << 40}}}),
    ):
        answer = client.post("/process.Process/Start", content=body, headers=headers)
        assert answer.status_code == 400 or b'"invalid_argument"' in answer.content, body
