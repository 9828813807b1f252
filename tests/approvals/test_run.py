"""The questions of `fumehood run`, in a terminal emulator."""

import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from parts import eventually, need_program

from fumehood.cli.screen import Screen
from fumehood.gate.approvers.queue import Queue

pytestmark = pytest.mark.once
RUN = "fumehood run --policy ../policy.toml"
ASKS = '[commands]\nask = ["echo"]\n'
DIAL = """
import os, socket, sys, time
while not os.path.exists("go"):
    time.sleep(0.01)
try:
    connection = socket.create_connection(("db.example.com", int(sys.argv[1])))
    connection.sendall(b"hello")
    outcome = connection.recv(9).decode()
except OSError:
    outcome = ""
open("outcome", "w").write(outcome or "refused")
"""


def policy(text):
    Path("../policy.toml").write_text(text)


def without_a_terminal(line):
    return subprocess.run(line, shell=True, input="", text=True, capture_output=True, start_new_session=True)


def test_a_command_is_asked_about_though_its_streams_are_pipes(window):
    policy(ASKS)
    shown = window(f"echo y | {RUN} --json -- echo hi | cat > ../out")
    assert '["echo", "hi"]' in shown.answer("y\r")
    shown.expect("status 0")
    assert json.loads(Path("../out").read_text())["stdout"] == "hi\n"


@pytest.mark.parametrize(("keys", "status"), [("n\r", 126), ("\x03", 130)])
def test_a_refused_command_does_not_run(window, keys, status):
    policy('[commands]\nask = ["touch"]\n')
    shown = window(
        f"trap : INT; stty -g > ../before; {RUN} -- touch made; s=$?; stty -g > ../after; (exit $s)"
    )
    shown.answer(keys)
    shown.expect(f"status {status}")
    assert (os.listdir(), Path("../after").read_text()) == ([], Path("../before").read_text())


def test_without_a_terminal_it_names_the_remedies():
    policy(ASKS)
    done = without_a_terminal(f"{RUN} --json -- echo hi")
    assert (done.returncode, json.loads(done.stdout)["exit_code"]) == (126, 126)
    assert all(remedy in done.stderr for remedy in ("commands.ask", "fumehood grant", "approvals.queue"))


def test_a_command_that_only_might_be_denied_is_a_question():
    policy('[commands]\ndeny = ["git push"]\n')
    assert "no terminal to ask on" in without_a_terminal(f"{RUN} -- bash -c 'git $(cat verb)'").stderr


def test_without_a_terminal_the_queue_is_asked(start, waiting):
    policy(ASKS + "[approvals]\nqueue = true\n")
    first = start(*RUN.split(), "--", "echo", "hi", start_new_session=True)
    assert b"fumehood approvals" in first.stderr.readline()
    Queue().answer(waiting(), True, "cy")
    assert first.communicate()[0] == b"hi\n"
    second = start(*RUN.split(), "--", "echo", "hi", start_new_session=True)
    waiting()
    second.terminate()
    assert (second.wait(), Queue().waiting()) == (128 + signal.SIGTERM, [])


def test_with_a_queue_the_terminal_may_answer_too(window, waiting):
    policy(ASKS + "[approvals]\nqueue = true\n")
    shown = window(f"{RUN} -- echo hi")
    assert waiting().id in shown.answer("y\r")
    shown.expect("hi\nstatus 0")


@pytest.fixture
def server():
    """It is not listed, and `dial.py` connects to it once the file `go` is there."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(20)
        policy('[network]\nhosts = { "db.example.com" = "127.0.0.1" }\n')
        Path("dial.py").write_text(DIAL)
        yield listener


@pytest.fixture
def wrapped(window, server):
    def wrapped(script, before=""):
        Path("main.sh").write_text(f"python dial.py {server.getsockname()[1]} &\n{script}")
        return window(f"echo earlier; {before}{RUN} --ask -- bash main.sh")

    return wrapped


def outcome():
    return eventually(lambda: Path("outcome").exists() and Path("outcome").read_text())


def interrupt(shown, keys):
    """Returns the question's screen, once the program's is back."""
    before = shown.state()
    Path("go").touch()
    shown.expect("[y/N]")
    during = shown.state()
    shown.type(keys)
    eventually(lambda: "[y/N]" not in shown.text())
    try:
        eventually(lambda: shown.state() == before, 10)
    finally:
        assert shown.state() == before
    return during


def test_a_line_oriented_program_gets_its_screen_and_keys_back(wrapped, server):
    shown = wrapped(r"""printf '\e[31mname? \303'; read -r name; printf '\251 <%s>\n' "$name" """)
    shown.expect("name?")
    shown.type("half")
    shown.expect("half")
    assert "db.example.com" in interrupt(shown, "y\r")[0]
    with server.accept()[0] as connection:
        connection.sendall(connection.recv(9).upper())
    assert outcome() == "HELLO"
    shown.type(" and half\r")
    shown.expect("<half and half>")
    assert "\x1b[31mname? half and half" in shown.text("-e")


@pytest.mark.parametrize("program", ["vim -u NONE -N -c 'set mouse=a number' -c 40", "less"])
def test_a_full_screen_program_gets_its_screen_back(wrapped, program):
    need_program(program.split()[0])
    Path("notes").write_text("".join(f"line {number} é\n" for number in range(1, 200)))
    shown = wrapped(f"{program} notes")
    shown.expect("line ")
    shown.type("G")
    shown.expect("line 199")
    eventually(lambda: len({shown.state() for _ in range(10)}) == 1)
    assert "line 199" not in interrupt(shown, "n\r")[0]
    assert outcome() == "refused"
    shown.type(":q\r")
    assert shown.expect("status 0").startswith("earlier\n")


def test_a_program_that_drew_too_much_to_replay_is_made_to_draw_again(wrapped):
    draw = r"printf '\e[H\e[2Jdrawn at %s' $(stty size | tr ' ' x)"
    flood = r"printf '\e[?1049h%1100000s' '' | tr ' ' '\r'"
    shown = wrapped(f"draw() {{ {draw}; }}; trap draw WINCH; {flood}; draw; while :; do sleep 0.02; done")
    shown.expect("drawn at 24x100")
    interrupt(shown, "\r")
    assert outcome() == "refused"


def test_a_program_cannot_restyle_or_hide_the_question(wrapped):
    tricks = r"\e[5;6r\e[?6h\e[?7l\e[4h\e[?25l\e[?1002hready\e[8;30;40m\e(0\e)0\016\e]0;never ended"
    shown = wrapped(f"printf '{tricks}'; read")
    shown.expect("ready")
    cells, modes = interrupt(shown, "n\r")
    assert "needs approval" in cells and "db.example.com" in cells and cells.replace("\n", "").isprintable()
    assert "cursor_flag=1" in modes and "scroll_region_upper=0 scroll_region_lower=23" in modes


def test_only_the_person_can_answer_and_output_waits(wrapped):
    queries = r"while [ ! -e asked ]; do printf '\e[6n\e[c'; sleep 0.01; done"
    shown = wrapped(f"stty -echo; echo ready; {queries}; echo later; touch printed; cat > keys")
    shown.expect("ready")
    Path("go").touch()
    shown.expect("[y/N]")
    Path("asked").touch()
    eventually(Path("printed").exists)
    shown.tmux("set-buffer", "y\n")
    shown.tmux("paste-buffer", "-p")
    assert "later" not in shown.expect("[y/N]", 2)
    shown.type("no\r")
    assert outcome() == "refused"
    shown.expect("later")
    shown.type("mine\r")
    assert "no" not in eventually(lambda: Path("keys").read_text())


def test_the_question_goes_when_the_program_ends(wrapped):
    shown = wrapped("touch go; until [ -e asked ]; do sleep 0.01; done; echo last words; exit 3")
    shown.expect("[y/N]")
    Path("asked").touch()
    assert shown.expect("status 3").startswith("earlier\nlast words\n")


def test_ctrl_c_at_a_question_reaches_the_program(wrapped):
    shown = wrapped("touch go; exec sleep 300")
    shown.answer("\x03")
    assert "[y/N]" not in shown.expect("status 130")


def test_a_stop_takes_the_question_down(wrapped):
    shown = wrapped("touch go; exec sleep 300")
    shown.expect("[y/N]")
    subprocess.run(["fumehood", "stop"], check=True)
    assert shown.expect("status").startswith("earlier\n") and "alternate_on=0" in shown.state()[1]


def test_a_connection_that_nobody_can_be_asked_about_is_refused(server):
    Path("go").touch()
    done = without_a_terminal(f"{RUN} --ask -- bash -c 'python dial.py {server.getsockname()[1]}; false'")
    assert (done.returncode, outcome()) == (126, "refused") and "no terminal" in done.stderr


def test_output_passes_only_in_whole_sequences_and_characters():
    pieces = [b"a", "é".encode(), "\U0001f600".encode(), b"\x1b[38;5;1m", b"\x1b(0", b"\x1b7"]
    pieces += [b"\x1b]0;title\x07", b"\x1bPq" + b"#" * 999 + b"\x1b\\", b"\n"]
    screen = Screen()
    assert [out for byte in b"".join(pieces) if (out := screen.feed(bytes([byte])))] == pieces


def test_a_replay_asks_the_terminal_nothing():
    screen = Screen()
    screen.feed(b"\x1b[?1049ha\x1b[6nb\x1b[>cc\x1b]11;?\x07d\x07e\x1bP$qm\x1b\\f\x05g\x1b]52;c;YQ==\x07h")
    assert screen.give_back().endswith(b"abcdefgh")


def test_a_changed_palette_is_reset_for_the_question_only():
    screen, black = Screen(), b"\x1b]10;#000000\x07"
    assert b"\x1b]110" not in screen.borrow()
    screen.feed(black)
    assert b"\x1b]110" in screen.borrow() and black in screen.give_back()
