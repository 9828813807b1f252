"""`fumehood run --review` and `fumehood review`, on pipes and at a real terminal."""

import io
import json
import os
import select
from contextlib import ExitStack

import pytest
from parts import need_program

from fumehood import Review

ASKED = "[l]ater: "


@pytest.fixture
def fumehood(start):
    def fumehood(*argv):
        process = start("fumehood", *argv, text=True)
        out, err = process.communicate(timeout=60)
        return process.returncode, out, err

    return fumehood


class Terminal:
    def __init__(self, start, line, stack):
        self.master, slave = (stack.enter_context(io.FileIO(fd, "r+")) for fd in os.openpty())
        self.unread = b""
        self.process = start("setsid", "--ctty", "bash", "-c", line, stdin=slave, stdout=slave, stderr=slave)

    def expect(self, text):
        while text.encode() not in self.unread:
            assert select.select([self.master], [], [], 20)[0], f"no {text!r} in {self.unread!r}"
            self.unread += self.master.read(1 << 16)
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode()

    def answer(self, keys, text):
        self.master.write(keys.encode())
        return self.expect(text)


@pytest.fixture
def terminal(start):
    with ExitStack() as stack:
        yield lambda line: Terminal(start, f"exec fumehood {line}", stack)


@pytest.mark.promise("FS-9")
def test_without_a_terminal_nothing_is_applied(fumehood):
    status, out, err = fumehood("run", "--review", "--", "bash", "-c", "echo x | tee a b c; exit 3")
    (id,) = Review.waiting()
    assert (status, out, os.listdir()) == (3, "x\n", [])
    assert f"fumehood review {id}" in err
    assert fumehood("review")[1] == f"{id}  {os.getcwd()}  3 changes\n"
    assert fumehood("review", id)[1].split() == ["added", "a", "added", "b", "added", "c"]
    assert fumehood("review", id, "--diff", "b")[1] == "=== added: b\n@@ -0,0 +1,1 @@\n+x\n"
    assert fumehood("review", id, "--apply", "a")[:2] == (0, "Applied 1 change.\n")
    assert fumehood("review", id, "--apply", "typo")[0] == 2
    assert fumehood("review", id, "--discard")[0] == 0
    assert (os.listdir(), fumehood("review")[1]) == (["a"], "No review is waiting.\n")
    assert fumehood("review", id)[0] == 125


def test_json(fumehood):
    line = "mkdir -p .git/hooks; touch a .git/hooks/pre-push; mkfifo f"
    review = json.loads(fumehood("run", "--review", "--json", "--", "bash", "-c", line)[1])["review"]
    assert review["changes"][1] == {"path": "a", "kind": "added", "protected": None, "conflict": None}
    assert list(review["left_out"]) == ["f"]
    assert json.loads(fumehood("review", review["id"], "--json")[1]) == review
    assert [row["changes"] for row in json.loads(fumehood("review", "--json")[1])] == [2]
    status, out, _ = fumehood("review", review["id"], "--apply", "--json")
    assert (status, json.loads(out)["paths"], len(json.loads(out)["skipped"])) == (1, ["a"], 1)
    assert fumehood("review", review["id"], "--apply", "--protected")[0] == 0
    assert os.listdir(".git/hooks") == ["pre-push"]


def test_a_new_repository_says_what_it_lacks(fumehood, reviewed, host):
    need_program("git")
    status, out, _ = fumehood("review", reviewed("git init -q").id, "--apply")
    assert (status, "lacks .git/config" in out) == (1, True)
    assert "No commits yet" in host("git status")


def test_no_changes(fumehood):
    assert fumehood("run", "--review", "--", "true") == (0, "", "fumehood: there are no changes to review\n")
    assert Review.waiting() == []


def test_names_and_contents_are_escaped(fumehood, reviewed):
    id = reviewed(r"""n=$'\e[2J\n\u202e\377'; echo "$n" > "$n"; mkfifo "f$n";:""").id
    for options in ([], ["--diff"]):
        shown = "".join(fumehood("review", id, *options)[1:])
        assert r"\x1b[2J\n\u202e" in shown
        assert shown.replace("\n", "").isprintable()


def test_diff_then_all(terminal):
    line = "echo hello > a; mkdir node_modules; cd node_modules; seq 150 | xargs touch; exit 3"
    session = terminal(f"run --review -- bash -c '{line}'")
    assert "node_modules/ (150 added)" in session.expect(ASKED)
    assert "+hello" in session.answer("d\r", ASKED)
    assert os.listdir() == []
    assert "applying: 1 of" in session.answer("a\r", "Applied 151 changes.")
    assert (session.process.wait(), len(os.listdir("node_modules")), Review.waiting()) == (3, 150, [])


def test_some_then_none(terminal):
    session = terminal("run --review -- touch a b c")
    session.expect(ASKED)
    for keys in ("some\r", "n\r", "d\r", "y\r"):
        session.answer(keys, "Apply this?")
    assert "2 changes" in session.answer("s\r", ASKED)
    session.answer("n\r", "Discarded 2 changes.")
    assert (session.process.wait(), os.listdir(), Review.waiting()) == (0, ["b"], [])


@pytest.mark.parametrize("keys", ["l\r", "\x03", "\x04"])
def test_later(terminal, keys):
    session = terminal("run --review -- touch a")
    session.expect(ASKED)
    session.answer(keys, "Next: fumehood review ")
    assert (session.process.wait(), os.listdir()) == (0, [])
    session = terminal(f"review {Review.waiting()[0]}")
    session.expect(ASKED)
    session.answer("all\r", "Applied 1 change.")
    assert (session.process.wait(), os.listdir()) == (0, ["a"])


def test_protected_files_are_confirmed_apart(terminal):
    session = terminal("run --review -- bash -c 'mkdir -p .git/hooks; touch .git/{a,b,hooks/pre-push}'")
    assert ".git/hooks/pre-push  [PROTECTED" in session.expect(ASKED)
    session.answer("a\r", "these too?")
    session.answer("n\r", ASKED)
    assert sorted(os.listdir(".git")) == ["a", "b"]
    session.answer("a\r", "these too?")
    session.answer("y\r", "Applied 1 change.")
    assert (session.process.wait(), os.listdir(".git/hooks")) == (0, ["pre-push"])


def test_input_from_before_a_question_is_no_answer(terminal, reviewed):
    session = terminal(f"review {reviewed('touch a').id}")
    session.answer("a\r", ASKED)
    session.answer("\x1b[?62;ca\r", ASKED)  # A terminal's late answer, and a key after it.
    session.answer("l\r", "Next: ")
    assert (session.process.wait(), os.listdir()) == (0, [])
