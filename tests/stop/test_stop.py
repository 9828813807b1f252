import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from parts import eventually, linger, processes_with
from stop.test_held import ASKING, reaches

from fumehood import Denied, Sandbox
from fumehood.gate.orders import Stop, open_board
from fumehood.sandbox import stopping

once = pytest.mark.once
OWNER = """
box = Sandbox(Policy.from_dict({"accept_unenforced": ["PRIV-3"]}), backend=sys.argv[1])
process = box.spawn(f"exec -a {sys.argv[2]} sleep 60")
print("ready")
exec(sys.argv[3])
try:
    process.wait()
except Denied as denied:
    print(denied.decision.rule)
"""
HOLD_THE_GIL = "import ctypes; ctypes.PyDLL(None).read(0, ctypes.create_string_buffer(1), 1)"


@pytest.mark.parametrize("backend", [pytest.param("native", marks=pytest.mark.native), "landlock"])
@pytest.mark.promise("GATE-4")
def test_it_ends_the_sandboxes_of_owners_that_cannot_run(cli, program, marker, backend):
    stuck, suspended = (program(OWNER, backend, marker, how) for how in (HOLD_THE_GIL, "input()"))
    assert stuck.stdout.readline() == suspended.stdout.readline() == "ready\n"
    suspended.send_signal(signal.SIGSTOP)
    eventually(lambda: len(processes_with(marker)) == 2)
    assert cli("stop", "--json")["ended"] == 2
    assert processes_with(marker) == []
    cli("resume")
    suspended.send_signal(signal.SIGCONT)
    assert [owner.communicate("\n", 20)[0] for owner in (stuck, suspended)] == ["stop\n"] * 2


@once
def test_run_exits_with_126_until_resume(cli, start, marker, workspace, records):
    command = ("run", "--", "bash", "-c", f"exec -a {marker} sleep 60")
    running = start(sys.executable, "-m", "fumehood", *command, cwd=workspace, text=True)
    eventually(lambda: processes_with(marker))
    assert "ended 1 sandbox." in cli("stop", "--reason", "a drill")
    assert running.wait(20) == 126
    assert "emergency stop (a drill); `fumehood resume` lifts it" in running.stderr.read()
    assert "a drill" in cli("run", "--", "true", status=126)
    assert "Nothing is stopped" in cli("resume")
    cli("run", "--", "true")
    assert (records(action="stop")[0]["what"]["ended"], len(records(action="resume"))) == (1, 1)


@once
def test_a_scope_spares_the_others(cli, make_gate, inside):
    gate = make_gate()
    ada, bo = gate.session("ada"), gate.session("bo")
    child, second, spared = inside(ada.child()), inside(gate.session("ada")), inside(bo)
    assert cli("stop", "--session", ada.id, "--json")["sandboxes"] == [child.id]
    assert cli("stop", "--user", "ada", "--json")["sandboxes"] == [second.id]
    assert spared.run("true").ok
    assert f"`fumehood resume --session {ada.id}`" in cli("resume", "--user", "ada")
    with pytest.raises(Denied):
        inside(ada)
    assert cli("resume", "--all", "--json")["stops"] == []
    assert inside(ada).run("true").ok
    with pytest.raises(Denied, match="start again"):
        child.run("true")


@once
@pytest.mark.native
def test_it_ends_connections_and_questions(cli, make_gate, inside, tcp, server):
    events, asked = [], []

    def talk(peer):
        peer.sendall(peer.recv(1))
        try:
            while True:  # A half-close would not end this.
                peer.sendall(bytes(1 << 16))
        finally:
            events.append("closed")

    network = ASKING | {"allow": [(talker := tcp(talk)).address]}
    box = inside(make_gate(lambda r: asked.append(r) or r.over.wait(20), network=network).session())
    assert reaches(box, talker)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(reaches, box, server)
        eventually(lambda: asked)
        cli("stop")
        assert call.exception(20).decision.rule == "stop"
    eventually(lambda: events and asked[0].over.is_set())
    assert server.connections == 0


@once
def test_an_owner_obeys_by_itself_a_stop_that_is_lifted_already(box, marker):
    linger(box, marker)
    open_board().change(lambda orders: stopping.lifted(orders, [Stop(reason="", by="ada", issued=1)]))
    eventually(lambda: not processes_with(marker))


@once
def test_only_stop_works_without_the_audit_log(cli, box, state, marker):
    linger(box, marker)
    shutil.rmtree(state / "audit")
    (state / "audit").touch()
    assert "not in the audit log" in cli("stop")
    assert processes_with(marker) == []
    cli("resume", status=125)
    cli("grant", "users.rate", "--for", "1min", "--reason", "a trial", status=125)
    assert (len(open_board().current().stops), open_board().current().grants) == (1, ())
    (state / "audit").unlink()


@once
def test_damaged_orders_are_a_stop_that_resume_mends(cli, box, state):
    (state / "orders.json").write_bytes(b'{"stops": [{"reason": "\xff')
    for action in (Sandbox, lambda: box.run("true")):
        with pytest.raises(Denied, match="cannot be read"):
            action()
    cli("resume")
    with Sandbox() as later:
        assert later.run("true").ok


@once
def test_the_notes_of_a_dead_owner_are_ignored_and_reused(cli, program, state):
    for _ in range(2):
        assert program("box = Sandbox(); os._exit(0)").wait(20) == 0
    assert [path.name for path in (state / "live").iterdir() if path.name.isdigit()] == ["0"]
    assert cli("stop", "--json")["ended"] == 0
