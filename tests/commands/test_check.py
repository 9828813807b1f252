import json
import sys

import pytest

pytestmark = pytest.mark.once
POLICY = """
[commands]
allow = ["ls", "xargs"]
ask = ["git push"]
[tools.pay]
tier = 1
when = "args.amount < 10"
"""


@pytest.fixture
def check(start, tmp_path, monkeypatch):
    monkeypatch.setenv("FUMEHOOD_HOME", str(tmp_path / "state"))
    (policy := tmp_path / "policy.toml").write_text(POLICY)

    def check(*arguments, stdin=""):
        process = start(sys.executable, "-m", "fumehood", "check", "--policy", policy, *arguments, text=True)
        output = "".join(process.communicate(stdin))
        return process.returncode, output

    return check


def test_each_part_is_explained(check):
    status, output = check("--json", "--", "ls | xargs id")
    parts = [(part["effect"], part["via"]) for part in json.loads(output)["parts"]]
    assert (status, parts) == (1, [("allow", []), ("allow", []), ("deny", ["xargs"])])


def test_the_status_is_the_verdict(check):
    assert check("--", "ls", "; id")[0] == 0
    status, output = check(stdin="git push '\x1b[2J'")
    assert status == 2 and "commands.ask: git push" in output and "\x1b" not in output


def test_a_tool_call(check):
    calls = ('{"amount": 1}', '{"amount": 11}', "[")
    assert [check("--tool", "pay", "--arguments", each)[0] for each in calls] == [0, 1, 125]


def test_live_grants_and_stops_count(check, start):
    def order(*arguments):
        process = start(sys.executable, "-m", "fumehood", *arguments, text=True)
        output = process.communicate()
        assert process.returncode == 0, output

    order("grant", "commands.allow: id", "--for", "10min", "--reason", "a test", "--user", "bo")
    status, output = check("--user", "bo", "--", "ls; id")
    assert status == 0 and "lifted by grant" in output
    assert check("--user", "al", "--", "ls; id")[0] == 1
    order("stop", "--user", "bo")
    for what in (("--", "ls; id"), ("--tool", "pay", "--arguments", '{"amount": 1}')):
        status, output = check("--user", "bo", *what)
        assert status == 1 and output.startswith("deny: stop")
    assert check("--user", "al", "--", "ls")[0] == 0
