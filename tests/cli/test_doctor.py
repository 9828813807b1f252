import json
import re

from fumehood.promises import PROMISES


def test_json_covers_every_promise_and_gives_remedies(shell):
    done = shell("fumehood doctor --json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["ok"], report["problems"]) == (0, True, [])
    assert [promise["id"] for promise in report["promises"]] == list(PROMISES)
    for promise in report["promises"]:
        assert promise["level"] == "enforced" or (promise["remedy"] and not promise["core"])


def test_text_says_the_same_and_each_remedy_once(shell):
    text = " ".join(shell("fumehood doctor").stdout.split())
    for promise in json.loads(shell("fumehood doctor --json").stdout)["promises"]:
        assert "{id} {level} {text}".format(**promise) in text
        for sentence in filter(None, re.split(r"(?<=\.) ", promise["remedy"])):
            assert text.count(sentence) == 1


def test_a_host_where_sandboxes_fail_is_told_why(shell):
    broken = "touch file; FUMEHOOD_HOME=$PWD/file/state fumehood doctor"
    done = shell(broken)
    assert done.returncode == 1 and "Sandboxes do not work here" in done.stdout
    report = json.loads(shell(f"{broken} --json").stdout)
    assert not report["ok"] and "file/state" in report["problems"][0]
