import os
import threading
from pathlib import Path

import pytest

from fumehood import Sandbox, SandboxError
from fumehood.backends.wasm import image
from fumehood.backends.wasm.backend import Wasm

pytestmark = pytest.mark.once


@pytest.fixture
def backend(image_folder):
    return "wasm"


def test_it_is_cpython_with_every_module_that_the_manual_lists(sandbox):
    page = (Path(__file__).parents[2] / "docs/backends/wasm.md").read_text()
    listed = page.split("```text")[1].split("```")[0].split()
    box, other = sandbox(), sandbox()
    assert len(listed) > 80
    assert box.run_code("\n".join(f"import {name}" for name in listed)).error is None
    box.run_code("row = sqlite3.connect(':memory:').execute('select 1').fetchone()")
    uses = "sys.implementation.name, 'é'.encode('cp1252'), row"
    assert box.run_code(uses).value == ("cpython", b"\xe9", (1,))
    assert box.run_code("import ssl").error.name == "ModuleNotFoundError"
    assert box.run_code("random.random()").value != other.run_code("import random; random.random()").value
    died = box.run_code("os._exit(3)")
    assert (died.error.name, died.state_lost) == ("InterpreterDied", True)


def test_a_crash_gives_its_cause(box):
    died = box.run_code("x = []\nfor _ in range(200_000): x = [x]\nrepr(x)")
    assert (died.error.name, died.state_lost) == ("InterpreterDied", True)
    assert "wasm trap" in died.stderr


def test_an_image_that_was_planted_is_not_loaded(tmp_path, monkeypatch):
    def build(scratch):
        (scratch / "made").write_text("ours")
        return scratch / "made"

    monkeypatch.setattr(image, "_build", build)
    (planted := tmp_path / "planted").write_text("theirs")
    (path := Path(image.built(state := str(tmp_path / "state")))).unlink()
    path.symlink_to(planted)
    assert Path(image.built(state)).read_text() == "ours"
    if os.geteuid() == 0:
        path.write_text("theirs")
        os.chown(path, 1, 1)
        assert Path(image.built(state)).read_text() == "ours"


def test_too_little_memory_is_one_clear_error(sandbox):
    with pytest.raises(SandboxError, match=r"limits\.memory may be too small"):
        sandbox(limits={"memory": "16MB"})


def test_builders_take_turns_and_a_failure_leaves_nothing(tmp_path, monkeypatch, capsys):
    builds, inside, waiting = [], threading.Event(), threading.Event()

    def build(scratch):
        builds.append(scratch)
        inside.set()
        waiting.wait(20)
        (scratch / "made").write_text("not machine code")
        return scratch / "made"

    monkeypatch.setenv("FUMEHOOD_HOME", str(tmp_path))
    with monkeypatch.context() as patch, pytest.raises(SandboxError, match=r"linking .* failed"):
        patch.setattr(image, "_WORLD", b"nonsense")
        patch.setattr(image, "_sources", image._sources.__wrapped__)
        patch.setattr(image, "_digest", lambda: "broken")
        Wasm().build()
    assert "done once: linking (1 of 2)" in capsys.readouterr().err
    assert [path.name for path in (tmp_path / "wasm").iterdir()] == ["lock"]
    monkeypatch.setattr(image, "_build", build)
    monkeypatch.setattr(image, "_progress", lambda _: waiting.set())
    (first := threading.Thread(target=Wasm().build)).start()
    inside.wait(20)
    Wasm().build()
    first.join()
    assert (len(builds), waiting.is_set()) == (1, True)
    with pytest.raises(SandboxError, match="remove it, and it is built again"):
        Sandbox(backend=Wasm())
