"""What a review finds, shows and applies."""

import asyncio
import os
import stat

import pytest

from fumehood import AsyncSandbox, Review

PROJECT = """mkdir -p src/lib empty; echo a > a; echo b > src/b; echo c > src/lib/c; ln -s a link
ln src/b twin; printf 'one\\r\\ntwo\\r\\n' > crlf"""


def kinds(review):
    return " ".join({"added": "+", "modified": "~", "deleted": "-"}[c.kind] + c.path for c in review.changes)


@pytest.mark.promise("FS-9")
def test_removing_everything_leaves_the_host_whole(host, reviewed, sandbox, workspace, tree):
    host(PROJECT)
    before = tree()
    review = reviewed('rm -rf ./*; test -z "$(ls -A)"')
    assert kinds(review) == "-a -crlf -empty/ -link -src/b -src/lib/c -twin"
    review.discard()
    assert tree() == before
    assert sandbox(workspace=workspace).run("rm -rf ./*").ok
    assert tree() == {}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("echo x >> a; echo n > src/n; rm src/lib/c", "~a -src/lib/c +src/n"),
        ("touch a src src/lib/c; cp crlf t; mv t crlf; ln -sf a link; mkdir d; rmdir d", ""),
        ("rm -rf ./*", "-a -crlf -empty/ -link -src/b -src/lib/c -twin"),
        ("rm -r src; mkdir -p src/lib; echo b > src/b", "-src/lib/c"),
        ("chmod +x a; chmod 700 src", "~a ~src/"),
        ("ln -sf /nowhere link; rm a; ln -s src a", "~a ~link"),
        ("rm link; echo x > link", "~link"),
        ("mkdir -p new/er; rmdir empty", "-empty/ +new/er/"),
        ("rm a; mkdir a; echo x > a/x", "-a +a/x"),
        ("rm -r src; echo x > src", "+src -src/b -src/lib/c"),
        ("rm -r src; ln -s empty src", "+src -src/b -src/lib/c"),
        ("mv src moved", "+moved/b +moved/lib/c -src/b -src/lib/c"),
        ("mkdir -p ro/ro; echo x > ro/ro/x; chmod -R a-w ro", "+ro/ro/x"),
        (r"printf '\0\377' > $'\377\n'; printf 'three\r\n' >> crlf", "~crlf +\udcff\n"),
    ],
)
def test_applying_gives_what_the_command_gives_outside(host, reviewed, tree, tmp_path, state, line, expected):
    host(f"{PROJECT}; cp -a . ../twin; cd ../twin; {line}")
    review = reviewed(line)
    assert kinds(review) == expected
    paths = [change.path for change in review.changes if not change.conflict]
    assert review.diff().count("=== ") == len(paths)
    result = review.apply()
    assert (result.paths, result.skipped) == (paths, {})
    assert tree() == tree(tmp_path / "twin")
    assert (review.changes, os.listdir(state / "reviews")) == ([], [])


def test_some_changes_are_applied_and_the_rest_wait(host, reviewed, workspace):
    host(PROJECT)
    review = reviewed("echo x | tee a ab src/b src/n; chmod 700 src; rm -r src/lib")
    assert review.apply(c for c in review.changes if c.path == "src/").paths == ["src/"]
    assert review.apply(["./a", workspace / "src/lib"]).paths == ["a", "src/lib/c"]
    assert review.apply([]).paths == []
    assert kinds(Review(review.id)) == "+ab ~src/b +src/n"
    assert not (workspace / "src/lib").exists()
    for wrong in ("a", "../ws2", "sr", ""):
        with pytest.raises(ValueError, match=r"no change at|empty"):
            review.apply(["ab", wrong])
    assert not (workspace / "ab").exists()


def test_the_diff(host, reviewed):
    host(r"seq 100 > n; printf 'one\r\n' > crlf; echo x > gone")
    review = reviewed(
        r"sed -i s/^50$/fifty/ n; printf 'one\n\t\377\033[2J\342\200\256' > crlf; rm gone; chmod +x n;"
        r"printf '\0' > $'bin\e'; ln -s /etc/passwd link"
    )
    assert review.diff().splitlines() == [
        *(r"=== added: bin\x1b", "not shown: binary, 1 bytes"),
        *("=== modified: crlf", "@@ -1,1 +1,2 @@", r"-one\r", "+one", "+\t" + r"\xff\x1b[2J\u202e"),
        r"\ No newline at end of file",
        *("=== deleted: gone", "@@ -1,1 +0,0 @@", "-x"),
        *("=== added: link", "mode: lrwxrwxrwx", "@@ -0,0 +1,1 @@", "+a link to /etc/passwd"),
        *("=== modified: n", "mode: -rw-r--r-- -> -rwxr-xr-x", "@@ -47,7 +47,7 @@"),
        *(" 47", " 48", " 49", "-50", "+fifty", " 51", " 52", " 53"),
    ]
    assert review.diff("gone").count("===") == 1


def test_a_huge_sparse_file_stays_sparse(reviewed, workspace):
    review = reviewed("truncate -s 3G big; echo end >> big; seq 500000 > dense")
    assert "large, 3,221,225,476 bytes" in review.diff()
    assert review.apply().paths == ["big", "dense"]
    with open("big", "rb") as file:
        file.seek(-5, os.SEEK_END)
        assert (file.read(), os.stat("big").st_blocks < 100) == (b"\0end\n", True)
    assert (workspace / "dense").read_text().split() == [str(n + 1) for n in range(500000)]


def test_entries_that_nobody_may_read(reviewed, workspace, state):
    review = reviewed("mkdir d; echo secret > d/f; ln d/f g; chmod 0 d/f d .")
    assert review.diff().count("+secret") == 2
    assert review.apply().paths == ["d/f", "g"]
    assert [stat.S_IMODE(os.stat(name).st_mode) for name in ("d", "g")] == [0, 0]
    assert (os.stat(workspace).st_mode & 0o700, os.listdir(state / "reviews")) == (0o700, [])


def test_a_read_only_folder_of_the_hosts_can_be_deleted(host, reviewed, tree):
    host("mkdir -p ro/ro; touch ro/ro/x; chmod -R a-w ro")
    assert reviewed("chmod -R u+w ro; rm -r ro").apply().paths == ["ro/ro/x"]
    assert tree() == {}


def test_special_and_very_deep_entries_are_left_out(reviewed, state, tree):
    review = reviewed(
        "touch plain; mkfifo fifo; python3 -c \"import os, socket; socket.socket(1).bind('socket')\n"
        "for _ in range(2500): os.mkdir('d'); os.chdir('d')\""
    )
    assert sorted(review.left_out) == ["d/" * 100 + "d", "fifo", "socket"]
    assert review.apply("plain").paths == ["plain"]
    review.discard()
    assert (list(tree()), os.listdir(state / "reviews")) == (["plain"], [])


def test_the_top_has_the_workspaces_mode(sandbox, workspace):
    workspace.chmod(0o750)
    assert sandbox(workspace=workspace, review=True).run("stat -c %a .").stdout == "750\n"


def test_asyncio(workspace):
    async def main():
        async with AsyncSandbox(workspace=workspace, review=True) as box:
            await box.files.write("a", "x")
            return await box.review()

    assert asyncio.run(main()).apply().paths == ["a"]
