"""Ordinary work, much of which passes through the warden here."""

import os
import stat
import sys

import pytest
from parts import eventually, linger, need_program, processes_with


def test_modes_owners_and_times(sandbox, workspace):
    script = """echo abcdef > a; chmod 750 a; touch -d @1000 a; chgrp $(id -g) a; ln -s /nowhere link
        touch -h -d @2000 link; mkdir d; cp -a a link d; tar cf d.tar d; rm -r d; tar xf d.tar"""
    box = sandbox(workspace)
    result = box.run(["bash", "-ec", script])
    assert (result.exit_code, result.stderr) == (0, "")
    found = (workspace / "d/a").stat()
    assert (stat.S_IMODE(found.st_mode), found.st_mtime) == (0o750, 1000)
    assert (workspace / "d/link").lstat().st_mtime == 2000
    assert (
        box.run_code("import os; os.truncate('a', 2); os.chmod('missing', 0)").error.name
        == "FileNotFoundError"
    )
    assert (workspace / "a").read_text() == "ab"


def test_git_and_a_compiler(sandbox, workspace):
    need_program("git"), need_program("cc")
    (workspace / "main.c").write_text("int main() { return 42; }")
    commit = "git init -q . && git add -A && git -c user.name=a -c user.email=a@example.com commit -qm one"
    result = sandbox(workspace).run(f"{commit} && git log --format=%s && cc main.c && ./a.out")
    assert (result.stdout, result.exit_code) == ("one\n", 42)


PARALLEL = """
import asyncio, multiprocessing
from multiprocessing.shared_memory import SharedMemory
if __name__ == "__main__":
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(*pool.map(abs, [-1, -2]))
    made = SharedMemory("mine", create=True, size=1)
    made.buf[0] = 3
    print((found := SharedMemory("mine")).buf[0])
    made.unlink()
    async def main():
        await asyncio.start_unix_server(lambda _, writer: writer.write(b"4"), "socket")
        reader, writer = await asyncio.open_unix_connection("socket")
        print((await reader.read(1)).decode())
    asyncio.run(main())
"""


def test_multiprocessing_and_asyncio(box):
    box.files.write("parallel.py", PARALLEL)
    assert box.run([sys.executable, "parallel.py"]).stdout.split() == list("12121234")


def test_terminals(box):
    for script in ("echo first > /dev/stderr", "set -m; sleep 0.1 & fg >/dev/null; echo second > /dev/tty"):
        result = box.spawn(script, pty=True).wait()
        assert result.ok and result.stdout.endswith(("first\r\n", "second\r\n"))
    assert "inner" in box.run([sys.executable, "-c", "import pty; pty.spawn(['echo', 'inner'])"]).stdout


def test_signals_within(box):
    assert box.run("sleep 60 & kill $!; wait $!").exit_code == 143
    assert box.run("timeout 0.05 sleep 60").exit_code == 124


def test_home_is_its_own_and_goes_with_it(sandbox, marker):
    box, other = sandbox(), sandbox()
    home = box.run("echo -n $HOME").stdout
    assert home == box.workspace == box.run("echo -n $PWD").stdout != other.workspace
    box.files.write("~/note", "mine")
    assert box.run("cat note").stdout == "mine" and not other.run(f"cat {home}/note").ok
    deep = "import os\nfor _ in range(3000): os.mkdir('d'); os.chdir('d')\nos.mkdir('shut', 0)"
    assert box.run_code(deep).ok
    linger(box, marker)
    box.close()
    assert not os.path.exists(os.path.dirname(home)) and not processes_with(marker)


@pytest.mark.promise("PROC-2")
def test_closing_outruns_a_process_that_keeps_changing_its_pid(box, workspace, sandbox):
    hop = "import os\nfor _ in range(20000):\n os.setsid() if not os.fork() else os._exit(0)"
    hop += "\n print(end='.', flush=True)"
    with sandbox(workspace) as hopping:
        hopping.run(f'{sys.executable} -c "{hop}" > hops &')
        eventually(lambda: (workspace / "hops").exists() and (workspace / "hops").stat().st_size > 20)
    size = (workspace / "hops").stat().st_size
    box.run("sleep 0.1")
    assert (workspace / "hops").stat().st_size == size < 20000


FLOOD = "import os, time\nfor _ in range(100): os.fork() or (time.sleep(2), os._exit(0))\ntime.sleep(2)"


@pytest.mark.promise("RES-5", "RES-6")
def test_floods_are_stopped(sandbox):
    box = sandbox(limits={"processes": 16})
    assert box.run([sys.executable, "-c", FLOOD]).limit == "processes"
    box = sandbox(limits={"disk": "5MB"})
    assert box.run("for n in {1..200}; do head -c 1M /dev/zero > f$n; sleep 0.02; done").limit == "disk"
