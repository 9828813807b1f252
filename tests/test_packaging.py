"""Install fumehood as its users do, and run the main job away from the checkout."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from parts import need, need_program

pytestmark = [pytest.mark.once, pytest.mark.timeout(600)]

ROOT = Path(__file__).parents[1]
JOB = """
import sys, fumehood

assert fumehood.__file__.startswith(sys.prefix), fumehood.__file__
with fumehood.Sandbox("policy.yaml") as box:
    box.files.write("in.txt", "40")
    box.run_code("x = int(open('in.txt').read())")
    assert box.run_code("cat in.txt", language="bash").stdout == "40"
    print(box.run_code("x + 2").value, box.run("echo $FROM").stdout, end="")
"""


def run(*argv, cwd=None):
    done = subprocess.run(argv, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built by way of the source distribution, so that must be complete too."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    (wheel,) = folder.glob("*.whl")
    return wheel


@pytest.fixture
def repository(tmp_path):
    """A repository of the files as they are now, committed or not."""
    need_program("git")
    need((ROOT / ".git").exists(), "a git checkout")
    listing = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listing.split("\0"):
        if (ROOT / name).is_file():
            (copy := tmp_path / "repository" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for step in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "All"]):
        run(*git, *step, cwd=tmp_path / "repository")
    return f"git+{(tmp_path / 'repository').as_uri()}"


def test_the_wheel_holds_the_package_its_type_marker_and_the_licence(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    kinds = (".py", ".js", ".bash", ".html", ".css", ".svg")
    sources = [path for path in (ROOT / "src").rglob("*") if path.suffix in kinds]
    modules = {str(path.relative_to(ROOT / "src")) for path in sources}
    assert {name for name in names if ".dist-info/" not in name} == modules | {"fumehood/py.typed"}
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in names)


@pytest.mark.parametrize("source", ["wheel", "repository"])
def test_an_installation_runs_the_main_job(source, request, tmp_path, workspace):
    python, fumehood = (tmp_path / "venv" / "bin" / name for name in ("python", "fumehood"))
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    install = (sys.executable, "-m", "pip", "--python", python, "install", "-c", ROOT / "constraints.txt")
    run(*install, request.getfixturevalue(source))
    (workspace / "policy.yaml").write_text("env: {set: {FROM: policy}}")

    assert run(python, "-c", JOB, cwd=workspace) == "42 policy\n"
    assert run(fumehood, "run", "--", "python", "-c", "print(6 * 7)", cwd=workspace) == "42\n"
    assert "print(6 * 7)" in run(fumehood, "audit")
    assert "trial sandbox ran" in run(fumehood, "doctor", cwd=workspace)
