"""What applying refuses to do."""

import os
import shutil

import pytest
from parts import need_program

from fumehood import SandboxError
from fumehood.sandbox.review.baseline import CENSUS

GIT = "git -c user.name=A -c user.email=a@example.com -c safe.directory='*'"


@pytest.mark.parametrize("when", ["while it runs", "afterwards"])
@pytest.mark.parametrize(
    ("inside", "outside", "why"),
    [
        ("echo box > d/f", "echo new > d/f", "changed"),
        ("echo box > d/f", "cp -p d/f ../f; echo new > d/f; touch -r ../f d/f", "changed"),
        ("echo box > d/f", "chmod +x d/f", "changed"),
        ("rm d/f", "echo new > d/f", "changed"),
        ("echo box > d/n", "echo new > d/n", "appeared"),
        ("echo box > d/f", "rm d/f", "deleted"),
        ("sed -i s/old/box/ d/f", "rm d/f", "deleted"),
        ("echo box > d/f", "rm -r d", "folder d/"),
        ("echo box > d/f", "mv d ../d; mv ../other d; touch d/x", "folder d/"),
        ("rm d/f", "mv d ../d; mv ../other d", "folder d/"),
        ("echo box > d/f", "rm -r d; ln -s ../other d", "folder d/"),
        ("chmod 700 d", "chmod 750 d", "changed"),
    ],
)
def test_what_the_host_did_meanwhile_stays(host, reviewed, tree, tmp_path, inside, outside, why, when):
    host("mkdir d ../other; echo old > d/f; echo other > ../other/f")
    review = reviewed(f"{inside}; touch control", meanwhile=outside if when == "while it runs" else None)
    if when == "afterwards":
        host(outside)
    before, other = tree(), tree(tmp_path / "other")
    conflicts = {change.path: change.conflict for change in review.changes if change.conflict}
    result = review.apply()
    assert (result.paths, result.skipped) == (["control"], conflicts)
    assert why in " ".join(conflicts.values())
    os.unlink("control")
    assert (tree(), tree(tmp_path / "other")) == (before, other)


def test_a_deleted_folder_keeps_what_the_host_put_in_it(host, reviewed, tree):
    host("mkdir d; touch d/old")
    review = reviewed("rm -r d", meanwhile="touch d/during")
    host("touch d/after")
    assert review.apply().skipped == {"d/during": "it appeared on the host"}
    assert sorted(tree()) == ["d", "d/after", "d/during"]


def test_work_nearby_is_no_conflict(host, reviewed):
    host("mkdir -p d/e; touch d/e/f")
    review = reviewed(
        "mkdir new; echo x | tee d/e/f d/n new/a same",
        meanwhile="mkdir new; touch x d/x d/e/x new/b; chmod 750 d; echo x > same",
    )
    result = review.apply()
    assert (result.paths, result.skipped) == (["d/e/f", "d/n", "new/a"], {})
    assert os.stat("d").st_mode & 0o777 == 0o750


def test_conflicts_in_a_tree_too_large_to_count(host, reviewed):
    host(f"mkdir -p big/{{d,e}} ../other; touch big/{{d,e}}/f ../other/f; cd big; seq {CENSUS} | xargs touch")
    review = reviewed("cd big; echo x | tee 1 2 new d/f e/f", meanwhile="rm -r big/{1,d}; mv ../other big/d")
    result = review.apply()
    assert (result.paths, list(result.skipped)) == (["big/2", "big/e/f", "big/new"], ["big/1", "big/d/f"])


def test_a_replaced_workspace_is_refused(host, reviewed, workspace):
    review = reviewed("touch a")
    host("cd ..; mv ws old; mkdir ws")
    assert "replaced" in review.apply().skipped["a"]
    host("cd ..; rmdir ws; ln -s old ws")
    with pytest.raises(SandboxError, match="moved or replaced"):
        review.apply()
    host("cd ..; rm ws; mv old ws")
    assert review.apply().paths == ["a"]


@pytest.mark.promise("FS-9")
def test_no_link_is_followed(host, reviewed, canary):
    secret = canary.read_text()
    host(f"ln -s {canary} file; ln -s {canary.parent} folder; ln -s {canary.parent} gone")
    review = reviewed(
        f"rm file folder gone; mkdir folder; echo x | tee file folder/canary; ln -s {canary} planted;"
        f"ln -s {canary.parent} planted-folder"
    )
    assert secret not in review.diff()
    assert "in the way" in review.apply("folder/canary").skipped["folder/canary"]
    assert review.apply().skipped == {}
    assert host("cat file folder/canary planted") == f"x\nx\n{secret}"


def test_denied_files_and_the_policy_are_never_touched(host, reviewed, tree):
    host("mkdir d; echo old > d/f")
    with open("policy.toml", "w") as file:
        file.write('files.deny = ["**/*.pem", "alias"]')
    review = reviewed(
        "rm -r d; touch new.pem real control; ! rm policy.toml",
        "policy.toml",
        meanwhile="echo key > d/host.pem; ln -s real alias; touch real",
    )
    assert {"d/host.pem", "new.pem", "real"} <= set(review.left_out)
    assert "key" not in review.diff()
    with pytest.raises(ValueError, match="no change"):
        review.apply("new.pem")
    assert review.apply(protected=True).paths == ["control", "d/f"]
    assert sorted(tree()) == ["alias", "control", "d", "d/host.pem", "policy.toml", "real"]


def test_a_policy_that_the_host_saved_again_is_not_touched(host, reviewed):
    host("touch policy.toml")
    review = reviewed("touch control", "policy.toml", meanwhile="echo '# new' > t; mv t policy.toml")
    assert review.apply().paths == ["control"]
    assert host("cat policy.toml") == "# new\n"


def test_no_set_id_bit_is_set(host, reviewed):
    host("echo old > tool; chmod 6755 tool")
    assert reviewed("mv tool copy; cp copy tool; echo new >> tool").apply().paths == ["copy", "tool"]
    assert [os.stat(name).st_mode & 0o7777 for name in ("copy", "tool")] == [0o755, 0o755]


@pytest.mark.root
def test_root_keeps_the_owner(host, reviewed):
    host("echo old > f; chown -R 1234:4321 .")
    assert len(reviewed("echo new > f; mkdir -p d/e; touch d/n; ln -s f link").apply().paths) == 4
    assert set(host("find . -printf '%U:%G\n'").split()) == {"1234:4321"}


HOOKS = "mkdir -p .git/hooks; touch plain .git/hooks/{pre-commit,pre-push}"


def test_protected_files_need_their_name_or_a_confirmation(reviewed):
    review = reviewed(HOOKS)
    assert [bool(change.protected) for change in review.changes] == [True, True, False]
    result = review.apply()
    assert (result.paths, "protected" in result.skipped[".git/hooks/pre-push"]) == (["plain"], True)
    assert (review.apply(".git").paths, os.listdir()) == ([], ["plain"])
    assert review.apply(".git/hooks/pre-commit").paths == [".git/hooks/pre-commit"]
    assert review.apply(protected=True).paths == [".git/hooks/pre-push"]


@pytest.mark.parametrize(
    ("before", "line", "path"),
    [
        ("", "ln -s elsewhere .claude", ".claude"),
        ("", "mkdir -p bare/{objects,refs}; touch bare/{HEAD,config}", "bare/config"),
        ("touch real; ln -s real .envrc", "echo x > real", "real"),
        ("ln -s real .envrc", "echo x > real", "real"),
        (
            "git init -q; git config core.hooksPath tools",
            "mkdir tools; touch tools/pre-push",
            "tools/pre-push",
        ),
        ("git init -q; git config include.path ../more", "touch more", "more"),
    ],
)
def test_what_leads_to_a_protected_file_is_protected(host, reviewed, before, line, path):
    need_program("git")
    host(before)
    result = reviewed(f"{line}; touch control").apply()
    assert (list(result.skipped), "control" in result.paths) == ([path], True)


@pytest.mark.parametrize(
    "before",
    [
        "git config core.hooksPath tools/hooks",
        "git config core.hooksPath tools/../hooks",
        "git config include.path ../tools/more",
        "ln -s tools/rc .envrc",
        "ln -s tools/deep way; git config core.hooksPath way/../../hooks",
        "git init -q --bare store; git -C store config core.hooksPath ../tools/hooks",
    ],
)
def test_a_link_on_the_way_to_an_absent_protected_file_is_protected(host, reviewed, before):
    need_program("git")
    host(f"git init -q; {before}")
    result = reviewed("mkdir -p x/hooks; touch x/hooks/pre-commit; ln -s x tools; ln -s x tool").apply()
    assert (list(result.skipped), result.paths) == (["tools"], ["tool", "x/hooks/pre-commit"])


GIT_FOLDER = {
    "d/HEAD": "echo ref: refs/heads/main > d/HEAD",
    "d/objects/k": "mkdir d/objects; touch d/objects/k",
    "d/refs/": "mkdir d/refs",
}


@pytest.mark.parametrize("last", GIT_FOLDER)
def test_what_turns_a_folder_into_a_git_folder_is_protected(host, reviewed, last):
    need_program("git")
    others = "; ".join(line for path, line in GIT_FOLDER.items() if path != last)
    assert not reviewed(f"mkdir d; git config -f d/config core.fsmonitor theirs; {others}").apply().skipped
    review, ask = reviewed(f"{GIT_FOLDER[last]}; touch d/plain"), f"{GIT} -C d config core.fsmonitor || true"
    result = review.apply()
    assert (list(result.skipped), result.paths, host(ask)) == ([last], ["d/plain"], "")
    assert (review.apply(protected=True).paths, host(ask)) == ([last], "theirs\n")


@pytest.mark.parametrize("files", [{"protect": False}, {"unprotect": [".git/hooks"]}])
def test_the_policy_can_lift_the_protection(reviewed, files):
    assert len(reviewed(HOOKS, files=files).apply().paths) == 3


def test_a_new_repository_and_a_commit_are_usable(host, reviewed):
    need_program("git")
    reviewed(f"git init -q; echo 1 > f; git add f; {GIT} commit -qm one").apply()
    assert reviewed(f"echo 2 > f; {GIT} commit -qam two; git gc -q").apply().skipped == {}
    assert host(f"{GIT} fsck; {GIT} status --short; {GIT} log --format=%s") == "two\none\n"


@pytest.mark.parametrize("tidy", ["true", "git gc -q"], ids=["loose", "packed"])
def test_a_repository_that_both_sides_changed_gets_only_the_objects(host, reviewed, tidy):
    need_program("git")
    host(f"git init -q; {GIT} commit -q --allow-empty -m one; git branch side")
    review = reviewed(
        f"touch f; git add f; {GIT} commit -qm box; git rev-parse HEAD > id; git branch -f side; {tidy}; "
        f"git branch objects/x; git branch objects/ab/{'c' * 38}",
        meanwhile=f"{GIT} commit -q --allow-empty -m host",
    )
    assert "belongs with" in review.apply().skipped[".git/refs/heads/side"]
    host("git fsck --strict")
    assert host("git log --format=%s; git log --format=%s side") == "host\none\none\n"
    assert host("git branch --list 'objects/*'") == ""
    assert host("git log --format=%s $(cat id); git ls-tree --name-only $(cat id)") == "box\none\nf\n"


def test_an_apply_leaves_a_sound_repository_at_every_step(host, reviewed):
    need_program("git")
    host(f"git init -q; {GIT} commit -q --allow-empty -m one")
    review = reviewed(f"git switch -q --detach; echo 1 > f; git add f; {GIT} commit -qm two")
    assert not review.apply(on_progress=lambda *_: host("git fsck --cache --connectivity-only")).skipped
    assert host("git log --format=%s") == "two\none\n"


def test_a_failure_is_reported_and_leaves_no_draft(host, reviewed, program):
    host("echo old > big")
    review = reviewed("seq 100000 > big; touch small")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (50000, 50000))\n"
    out, _ = program(limit + "print(Review(sys.argv[1]).apply().skipped)", review.id).communicate()
    assert (out, host("ls -A; cat big")) == ("{'big': 'File too large'}\n", "big\nsmall\nold\n")
    assert review.apply().paths == ["big"]


def test_nothing_happens_that_cannot_be_recorded(reviewed, state, program):
    review = reviewed("touch a")
    shutil.rmtree(state / "audit")
    (state / "audit").touch()
    for action in ("apply", "discard"):
        assert "AuditError" in program(f"Review(sys.argv[1]).{action}()", review.id).communicate()[1]
    assert (os.listdir(), len(review.changes)) == ([], 1)
