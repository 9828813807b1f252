"""What a narrower policy keeps out, and what hooks, approvers and the audit log are told."""

import asyncio
import io
import json

import pytest
from egress.servers import Web

from fumehood import Denied, FumehoodWarning, Policy, Sandbox

pytestmark = pytest.mark.once
TOKEN = "canary-token-1234567890"


@pytest.mark.parametrize("kind", ["env", "file", "command"])
def test_the_gates_secrets_reach_no_sandbox_and_no_record(make_gate, records, monkeypatch, tmp_path, kind):
    monkeypatch.setenv("CANARY", TOKEN)
    (file := tmp_path / "token").write_text(TOKEN + "\n")
    source = {"env": "env:CANARY", "file": f"file:{file}", "command": f"command:cat {file}"}[kind]
    gate = make_gate(
        network={"allow": ["a.test"], "hosts": {"a.test": "127.0.0.1"}},
        secrets={"KEY": {"from": source, "hosts": ["a.test"]}},
    )
    gate.tool(lambda: {"key": TOKEN}, name="config", tier=0)
    gate.tool(lambda: int(TOKEN), name="broken", tier=0)
    if kind == "command":
        with Sandbox(session=gate.session()) as box:
            box.run("true")
    with Sandbox("untrusted", session=gate.session()) as box:
        assert box.run_code("config()['key'][::-1]").value[::-1] == "[secrets.KEY]"
        code = "try: broken()\nexcept ValueError as e: said = str(e)[::-1]\nsaid"
        assert "[secrets.KEY]" in box.run_code(code).value[::-1]
    with pytest.raises(ValueError, match=TOKEN):
        gate.session().call("broken")
    gate.tool(lambda: {}["x" * 475 + TOKEN], name="wordy", tier=0)
    with pytest.raises(KeyError):
        gate.session().call("wordy")
    assert TOKEN[:12] not in json.dumps(records())


@pytest.mark.parametrize(("parent", "denials"), [("*.pages.test", 1), ("a.pages.test", 0)])
def test_a_host_vouches_only_if_every_side_named_it(make_gate, parent, denials):
    with Web("a.pages.test") as server:
        port, hosts = server.address.rpartition(":")[2], {"a.pages.test": "127.0.0.1"}
        gate = make_gate(network={"allow": [f"{parent}:{port}"], "hosts": hosts})
        gate.tool(lambda: "rows", name="inbox", tier=0, returns=["private"])
        narrow = Policy.from_dict({"network": {"allow": [server.address], "hosts": hosts}})
        with Sandbox(narrow, session=gate.session(policy=narrow)) as box:
            code = f"inbox(); import socket; socket.create_connection(('a.pages.test', {port}), 5).close()"
            rules = {denial.rule for denial in box.run_code(code).denials}
    assert sorted(rules) == ["flow.destinations: a.pages.test"] * denials


def test_a_session_is_private_before_the_tool_runs(make_gate):
    (gate := make_gate()).tool(lambda session: session.labels, name="export", tier=0, returns=["private"])
    assert gate.session().call("export") == {"private"}


def test_an_approval_shows_a_commands_input_or_says_that_it_does_not(make_gate, person):
    with Sandbox(session=make_gate(person, commands={"ask": ["cat"]}).session()) as box:
        for stdin in ("text", b"bytes", io.BytesIO(b"file")):
            box.run(["cat"], stdin=stdin)
        box.spawn(["cat"])
    assert [request.arguments.get("stdin") for request in person.asked] == ["text", "bytes", None, None]
    assert ["not shown" in str(request) for request in person.asked] == [False, False, True, True]


def test_an_after_hook_may_withhold_an_exception(make_gate):
    (gate := make_gate()).tool(lambda text: int(text), name="parse", tier=0)
    gate.after(lambda name, arguments, result, session: "hidden" not in str(result))
    with pytest.raises(ValueError, match="plain"):
        gate.session().call("parse", {"text": "plain"})
    with pytest.raises(Denied) as raised:
        gate.session().call("parse", {"text": "hidden"})
    assert raised.value.decision.rule == "after" and raised.value.__context__ is None


def test_an_empty_table_of_tools_leaves_none(make_gate):
    gate = make_gate(tools={"read": {"tier": 0}})
    nothing = gate.session(policy=Policy.from_dict({"tools": {}}))
    assert not nothing.tools() and not nothing.child(policy="trusted").tools()
    assert list(gate.session(policy=Policy.from_dict({})).tools()) == ["read"]


def test_a_grant_does_not_lift_a_denied_tier(make_gate):
    gate = make_gate(tools={"send": {"tier": 3}})
    grant = gate.grant("tools.send.tier", duration="1h", reason="r")
    guest = gate.session(policy="untrusted", grants=[grant])
    assert guest.check("send").effect == "deny" and not guest.tools()


def test_a_malformed_call_from_a_cell_is_refused_and_recorded(make_gate, records):
    (gate := make_gate()).tool(lambda text: text, name="post", tier=0)
    with Sandbox(session=gate.session()) as box:
        assert box.run_code("post(1, 2, 3)").error
        assert "looks like a flag" in box.run_code("post --help", language="bash").stderr
        assert box.run_code("post text=--help", language="bash").stdout == "--help\n"
    assert len(records(effect="deny", rule="tools.post.arguments")) == 2


def test_a_cancelled_question_and_a_new_label_are_recorded(make_gate, records):
    async def main():
        asked = asyncio.Event()

        async def approver(request):
            asked.set()
            await asyncio.Event().wait()

        session = make_gate(approver, tools={"send": {"tier": 3}}).session()
        call = asyncio.create_task(session.aauthorize("send"))
        await asked.wait()
        call.cancel()
        await asyncio.wait([call])
        for _ in range(2):
            session.observe("send", "text")

    asyncio.run(main())
    assert [record["effect"] for record in records(action="tool")] == ["ask", "deny"]
    assert [record["what"]["labels"] for record in records(action="tool.observe")] == [["untrusted"]]


def test_a_misspelt_table_is_warned_of(make_gate):
    (gate := make_gate(tools={"send_emial": {"tier": 3}})).tool(lambda: None, name="send_email", tier=0)
    with pytest.warns(FumehoodWarning, match="does not guard send_email"):
        gate.session()


def test_a_filter_for_an_undeclared_tool_is_warned_of(make_gate):
    gate = make_gate(filters={"output": [{"scan": "secrets", "tools": ["fecth"]}]})
    gate.tool(lambda: None, name="fetch", tier=0)
    with pytest.warns(FumehoodWarning, match="names the tool fecth"):
        gate.session()


def test_a_hidden_tool_comes_back_and_has_help(make_gate):
    gate = make_gate()

    @gate.tool(tier=0)
    def price(item: str) -> int:
        """In cents."""
        return 5

    with Sandbox(session=gate.session()) as box:
        assert box.run_code("price = price('a')\ndel price\nprice('b')").value == 5
        box.run_code("import asyncio\ndef get(item): return price(item)")
        assert ".aio" in box.run_code("await asyncio.gather(get('a'))").error.message
        said = box.run_code("help(price)").stdout
    assert "price(item: " in said and "In cents." in said
