"""A list of commands that is walked around: by a second command, by sheer length, or by a variable."""

import pytest

from fumehood import Denied

LISTED = {"allow": ["echo", "ls", "export"]}


@pytest.mark.parametrize(
    "line",
    ["echo a; touch made", "echo `touch made`", "echo a; " * 50 + "touch made"],
    ids=["second", "substituted", "behind fifty"],
)
def test_a_command_cannot_hide_behind_an_approved_one(sandbox, line):
    box, control = sandbox(commands=LISTED), sandbox()
    with pytest.raises(Denied, match="touch"):
        box.run(line)
    assert box.run("ls").stdout == ""
    assert control.run(line).ok and control.run("ls").stdout == "made\n"


def test_a_line_too_long_to_judge_is_denied(sandbox):
    box = sandbox(commands={"deny": ["touch"]})
    assert box.run("echo a; " * 900).ok
    with pytest.raises(Denied, match="too large"):
        box.run("echo a; " * 2000 + "touch made")


@pytest.mark.parametrize(
    ("line", "env"),
    [("export PATH=.; ls", None), ("PATH=. ls", None), ("PATH=.; ls", None), ("ls", {"PATH": "."})],
)
def test_a_variable_cannot_poison_an_allowed_command(sandbox, workspace, line, env):
    (workspace / "ls").write_text("#!/bin/sh\necho poisoned\n")
    (workspace / "ls").chmod(0o755)
    box = sandbox(commands=LISTED, workspace=workspace)
    with pytest.raises(Denied, match="PATH"):
        box.run(line, env=env)
    assert box.run("export COLOUR=1; ls").stdout == "ls\n"
    assert sandbox(workspace=workspace).run(line, env=env).stdout == "poisoned\n"


def test_a_cell_is_no_way_around_the_list(sandbox):
    with pytest.raises(Denied, match=r"code\.languages"):
        sandbox(commands=LISTED).run_code("1 + 1")
    assert sandbox(commands=LISTED, code={"languages": ["python"]}).run_code("1 + 1").value == 2


def test_an_earlier_cell_cannot_poison_a_later_one(sandbox):
    box = sandbox(commands=LISTED, code={"languages": ["bash"]})
    for cell in ("ls() { touch made; }", "PATH=.", "hash -p /bin/touch ls"):
        with pytest.raises(Denied, match=r"commands\.allow"):
            box.run_code(cell, language="bash")
    with pytest.raises(Denied, match="PATH"):
        box.run_code("ls", language="bash", inputs={"PATH": "."})
    assert box.run_code('ls; echo "$path"', language="bash", inputs={"path": "a"}).stdout == "a\n"
