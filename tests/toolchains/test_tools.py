"""Each tool does its everyday work in a sandbox, as this machine has it installed."""

import sys

import pytest
from parts import eventually, need_program

pytestmark = pytest.mark.filterwarnings("ignore::fumehood.errors.FumehoodWarning")


@pytest.fixture(params=["native", "landlock"])
def kind(request):
    return request.param


def write(workspace, files):
    for name, text in files.items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(text)


def test_pip_installs_into_a_new_environment(shell, wheel):
    script = f"""{sys.executable} -m venv --without-pip env
        {sys.executable} -m pip --python env/bin/python install -q {wheel.name}; env/bin/greet"""
    assert shell(script) == "hello"


def test_a_new_environment_gets_its_own_pip(shell, wheel):
    script = f"{sys.executable} -m venv env; env/bin/pip install -q {wheel.name}; env/bin/greet"
    assert shell(script) == "hello"


def test_an_interactive_shell_and_the_systems_python_start_quietly(shell):
    said = shell("bash -ic 'echo ran' 2>&1; ! test -x /usr/bin/python3 || /usr/bin/python3 -c '' 2>&1")
    assert said.endswith("ran") and "denied" not in said


def test_git_commits(shell):
    need_program("git")
    commit = "git -c user.name=A -c user.email=a@example.org commit -qm one"
    assert shell(f"git init -q; touch a; git add -A; {commit}; git ls-tree --name-only HEAD") == "a"


def test_uv_installs_into_a_new_environment(shell, wheel, uv):
    script = f"uv venv -q -p {sys.executable}; uv pip install -q {wheel.name}; uv run --no-project greet"
    assert shell(script) == "hello"


def test_npm_installs_a_tarball_and_runs_a_script(shell, workspace):
    need_program("npm")
    files = {
        "dep/package.json": '{"name": "dep", "version": "1.0.0"}',
        "dep/index.js": "module.exports = 42",
        "package.json": '{"scripts": {"test": "node -p \\"require(\'dep\')\\""}}',
    }
    write(workspace, files)
    assert shell("npm pack ./dep >&2; npm install dep-1.0.0.tgz >&2; npm test --silent") == "42"


@pytest.mark.once
def test_cargo_builds_with_a_path_dependency(shell, workspace):
    need_program("cargo")
    package = '[package]\nname = "{}"\nversion = "0.1.0"\nedition = "2021"\n'
    files = {
        "Cargo.toml": package.format("app") + '[dependencies]\ndep = { path = "dep" }\n',
        "src/main.rs": 'fn main() { println!("{}", dep::ANSWER) }',
        "dep/Cargo.toml": package.format("dep"),
        "dep/src/lib.rs": "pub const ANSWER: u8 = 42;",
    }
    write(workspace, files)
    assert shell("cargo run -q") == "42"


def test_make_builds_with_gcc_in_parallel(shell, workspace):
    need_program("make"), need_program("gcc")
    files = {
        "Makefile": "main: main.o answer.o\n",
        "main.c": '#include <stdio.h>\nint answer(void);\nint main(void) { printf("%d", answer()); }',
        "answer.c": "int answer(void) { return 42; }",
    }
    write(workspace, files)
    assert shell("make -s -j2 CC=gcc; ./main") == "42"


def test_java_compiles_and_finds_its_security_settings(shell, workspace):
    need_program("javac")
    main = """class Main { public static void main(String[] arguments) throws Exception {
        System.out.print(javax.net.ssl.SSLContext.getDefault().getProtocol()); } }"""
    write(workspace, {"Main.java": main})
    assert shell("javac Main.java; java Main") == "Default"


@pytest.mark.parametrize("variables", [{}, {"JAVA_TOOL_OPTIONS": "-Dmine=1"}])
def test_java_has_a_home_and_temporary_files(shell, workspace, variables):
    need_program("javac")
    main = """class Main { public static void main(String[] arguments) throws Exception {
        java.io.File.createTempFile("new", "");
        System.out.println(System.getProperty("user.home") + " " + System.getProperty("mine")); } }"""
    write(workspace, {"Main.java": main})
    seen, mine, home = shell("java Main.java; echo ~", env={"set": variables}).split()
    assert (seen, mine) == (home, "1" if variables else "null")


def test_maven_works_without_the_settings_that_hold_its_passwords(shell, workspace):
    need_program("mvn")
    names = "<groupId>a</groupId><artifactId>b</artifactId><version>1</version>"
    write(workspace, {"pom.xml": f"<project><modelVersion>4.0.0</modelVersion>{names}</project>"})
    said = shell("cat /etc/maven/settings.xml || mvn --batch-mode --offline validate; test -d ~/.m2")
    assert "BUILD SUCCESS" in said and "WARN" not in said


PROCESSES = """
import multiprocessing, sys
from multiprocessing.shared_memory import SharedMemory

if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    with context.Pool(2) as pool, context.Manager() as manager:
        shared = SharedMemory(create=True, size=8)
        shared.unlink()
        print(manager.list(pool.map(abs, [-1, -2])))
"""


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_multiprocessing(shell, workspace, method):
    write(workspace, {"job.py": PROCESSES})
    assert shell(f"python job.py {method}") == "[1, 2]"


ASYNCIO = """
import asyncio

async def serve(reader, writer):
    child = await asyncio.create_subprocess_exec("echo", "42", stdout=asyncio.subprocess.PIPE)
    writer.write((await child.communicate())[0])
    writer.close()

async def main():
    async with await asyncio.{listen}:
        reader, _ = await asyncio.{dial}
        print(await asyncio.to_thread(int, await reader.read()))

asyncio.run(main())
"""


def test_asyncio(shell, workspace, kind):
    listen, dial = {
        "native": ("start_server(serve, '127.0.0.1', 8000)", "open_connection('localhost', 8000)"),
        "landlock": ("start_unix_server(serve, 'socket')", "open_unix_connection('socket')"),
    }[kind]
    write(workspace, {"job.py": ASYNCIO.format(listen=listen, dial=dial)})
    assert shell("python job.py") == "42"


def test_a_second_command_reaches_a_dev_server(sandbox, workspace):
    write(workspace, {"index.html": "the page"})
    box = sandbox(workspace=workspace)
    box.spawn("python -m http.server --bind 127.0.0.1 8000")
    fetch = "import urllib.request as web; print(web.urlopen('http://localhost:8000').read().decode())"
    assert eventually(lambda: box.run(["python", "-c", fetch]).stdout) == "the page\n"
