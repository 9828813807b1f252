"""The store: its locks, its record, and what survives a kill."""

import gc
import json
import os
import signal

import pytest
from parts import eventually

from fumehood import Review, Sandbox, SandboxError

# A real SIGKILL, just before the nth call that changes the workspace or the journal.
KILLING = """
import fumehood.sandbox.core
CALLS = ("os.rename", "os.link", "os.remove", "os.rmdir", "os.mkdir", "os.chmod", "os.chown")
def count(event, arguments):
    global steps
    steps -= event in CALLS or (event == "open" and arguments[1] == "a")
    if steps == 0 and event != "os.kill":
        os.kill(os.getpid(), 9)
for line in sys.stdin:
    review, steps = Review(line.split()[0]), int(line.split()[1])
    if os.fork() == 0:
        sys.addaudithook(count)
        review.apply()
        os._exit(0)
    print(os.wait()[1])
"""


def test_an_apply_that_is_killed_at_any_step_can_be_finished(host, sandbox, program, tree, tmp_path):
    before = "echo 1 | tee a f h1; ln h1 h2; mkdir d; touch d/x"
    line = "echo 2 >> a; rm -r f d h1 h2; mkdir f n; touch f/x d; ln -s a n/l; chmod 550 n"
    host(f"mkdir ../twin; cd ../twin; {before}; {line}")
    killer = program(KILLING)
    for step in range(1, 200):
        host(f"mkdir {step}; cd {step}; {before}")
        box = sandbox(workspace=str(step), review=True)
        assert box.run(line).ok
        review = box.review()
        print(review.id, step, file=killer.stdin, flush=True)
        assert killer.stdout.readline() == f"{signal.SIGKILL:d}\n"
        assert host(f"cat {step}/a") in ("1\n", "1\n2\n")
        finished = review.id not in Review.waiting()
        assert not any(change.conflict for change in review.changes)
        assert review.apply().skipped == {}
        assert tree(tmp_path / "ws" / str(step)) == tree(tmp_path / "twin"), step
        if finished:
            break
    assert (step > 20, Review.waiting()) == (True, [])


def test_a_review_outlasts_its_owner(program, tree):
    owner = program(
        "box = Sandbox(workspace='.', review=True); box.run('echo x > a'); print(box.id); sys.stdin.read()"
    )
    review = Review(owner.stdout.readline().strip())
    for action in (review.apply, review.discard, review.diff):
        with pytest.raises(SandboxError, match="still running"):
            action()
    owner.kill()
    owner.wait()
    assert Review.waiting() == [review.id]
    assert (review.apply().paths, list(tree()), Review.waiting()) == (["a"], ["a"], [])


def test_a_forgotten_sandbox_lets_go_of_its_review(workspace):
    box = Sandbox(workspace=workspace, review=True)
    assert Review.waiting() == [box.id]
    del box
    gc.collect()
    assert eventually(lambda: not Review.waiting())


def test_one_process_applies_at_a_time(reviewed, program):
    review = reviewed("touch a b")
    first = program("Review(sys.argv[1]).apply(on_progress=lambda *_: sys.stdin.read())", review.id)
    eventually(lambda: os.path.exists("a"))
    for action in (review.apply, review.discard):
        with pytest.raises(SandboxError, match="in use"):
            action()
    first.kill()
    first.wait()
    assert (review.apply().paths[-1], sorted(os.listdir())) == ("b", ["a", "b"])


def test_an_applied_change_is_not_applied_again(host, reviewed):
    review = reviewed("touch a b")
    review.apply("a")
    host("rm a")
    assert (review.apply().paths, os.listdir()) == (["b"], ["b"])


def test_unknown_ids_and_formats_are_refused(reviewed, state):
    review = reviewed("touch a")
    path = state / "reviews" / review.id / "review.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2}))
    for id, why in ((review.id, "format 2"), ("0" * 12, "no review"), ("../audit", "not the id")):
        with pytest.raises(SandboxError, match=why):
            Review(id)


def test_apply_and_discard_are_recorded(reviewed, state, host):
    review = reviewed("touch a b")
    review.apply("a")
    review.discard()
    records = [json.loads(line) for line in host(f"cat {state}/audit/*.jsonl").splitlines()]
    apply, applied, discard, discarded = (r for r in records if r.get("action", "").startswith("review."))
    assert (apply["sandbox"], apply["effect"], apply["what"]["paths"]) == (review.id, "allow", ["a"])
    assert (applied["of"], applied["applied"]) == (apply["seq"], 1)
    assert (discard["action"], discarded["ok"]) == ("review.discard", True)
    assert "review.apply" in host("fumehood audit verify; fumehood audit")
