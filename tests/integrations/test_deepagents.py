import asyncio
import os
import sys

import pytest
from deepagents.backends import LocalShellBackend
from integrations.frameworks import EXAMPLES, complaint_without, output_of
from langchain_tests.integration_tests import SandboxIntegrationTests

from fumehood import AsyncSandbox, Policy, Sandbox, SandboxError
from fumehood.integrations.deepagents import FumehoodSandbox

pytestmark = pytest.mark.once
_RELATIVE = "it wants relative paths from glob, and deepagents promises absolute ones"
OUTDATED = {
    "test_glob": _RELATIVE,
    "test_glob_basic_pattern": _RELATIVE,
    "test_glob_hidden_files_explicitly": _RELATIVE,
    "test_glob_with_character_class": _RELATIVE,
    "test_glob_with_question_mark": _RELATIVE,
    "test_glob_with_directories": "it wants folders from glob, and deepagents promises only files",
    "test_write_existing_file_fails": "deepagents tells the model that write_file replaces a file",
}


@pytest.mark.anyio
@pytest.mark.filterwarnings("ignore:Class-scoped fixtures defined as instance methods")
class TestConformance(SandboxIntegrationTests):
    @pytest.fixture
    def anyio_backend(self):
        return "asyncio"

    @pytest.fixture(scope="class")
    def sandbox(self):
        path = f"{os.path.dirname(sys.executable)}:{os.defpath}"  # A pyenv shim is slow to start.
        with Sandbox(Policy.from_dict({"env": {"set": {"PATH": path}}})) as box:
            yield FumehoodSandbox(box)

    @pytest.fixture(autouse=True)
    def _outdated(self, request):
        if reason := OUTDATED.get(request.node.originalname):
            request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))


@pytest.mark.parametrize("check", OUTDATED)
def test_deepagents_own_back_end_fails_the_outdated_checks_too(check, workspace):
    theirs = LocalShellBackend(workspace, virtual_mode=False, env={"PATH": os.defpath})
    with pytest.raises(AssertionError):
        getattr(TestConformance(), check)(theirs, str(workspace))
    TestConformance().test_glob_recursive_pattern(theirs, str(workspace))


def test_what_the_outdated_checks_cover_follows_deepagents_own_contract(box):
    backend = FumehoodSandbox(box)
    box.run("mkdir -p /tmp/d/folder; cd /tmp/d; touch a1.txt a2.txt a33.txt b.py .hidden")
    for pattern, names in {
        "*": ["a1.txt", "a2.txt", "a33.txt", "b.py"],
        "*.py": ["b.py"],
        ".*": [".hidden"],
        "a[13].txt": ["a1.txt"],
        "a?.txt": ["a1.txt", "a2.txt"],
    }.items():
        assert sorted(m["path"] for m in backend.glob(pattern, "/tmp/d").matches) == [
            f"/tmp/d/{n}" for n in names
        ]
    assert backend.write("/tmp/d/b.py", "new").error is None
    assert box.files.read("/tmp/d/b.py") == b"new"


def test_the_agent_finishes_its_task(tmp_path):
    output = output_of(EXAMPLES / "deepagents_agent.py", tmp_path)
    assert "execute: 5050\n" in output
    assert "execute: fumehood: denied by commands.deny: git push" in output
    assert output.endswith("Done.\n")


def test_the_host_is_out_of_reach(sandbox, canary):
    granted, plain = FumehoodSandbox(sandbox(files={"read": [str(canary)]})), FumehoodSandbox(sandbox())
    assert granted.download_files([str(canary)])[0].content == canary.read_bytes()
    assert plain.download_files([str(canary)])[0].error == "file_not_found"
    assert granted.execute(f"cat {canary}").output == canary.read_text()
    refused = plain.execute(f"cat {canary}")
    assert refused.exit_code == 1 and "files.read" in refused.output


def test_a_refusal_is_never_an_empty_answer(sandbox):
    backend = FumehoodSandbox(sandbox(commands={"allow": ["echo"]}, files={"deny": ["/tmp/d/secret"]}))
    kept, secret = backend.upload_files([("/tmp/d/kept", b"text"), ("/tmp/d/secret", b"")])
    assert kept.error is None and "files.deny" in secret.error
    assert asyncio.run(backend.als("/tmp/d")).entries == [{"path": "/tmp/d/kept", "is_dir": False}]
    for answer in (
        backend.read("/tmp/d/kept"),
        backend.write("/tmp/d/kept", "other"),
        backend.edit("/tmp/d/kept", "text", "other"),
        backend.grep("text", "/tmp/d"),
        backend.glob("*", "/tmp/d"),
    ):
        assert "denied by commands" in answer.error
    assert "files.deny" in backend.ls("/tmp/d/secret").error
    assert "files.deny" in backend.delete("/tmp/d/secret").error
    assert backend.delete("/").error and backend.delete("/tmp/d/kept").error is None
    assert backend.ls("/tmp/d").entries == []


def test_limits_and_bad_input_are_told_to_the_model(sandbox):
    backend = FumehoodSandbox(sandbox(limits={"output": "1KB"}))
    late = backend.execute("sleep 60", timeout=1)
    assert late.exit_code and late.output == "fumehood: the command reached its time limit\n"
    loud = backend.execute("yes")
    assert loud.truncated and loud.exit_code and loud.output.endswith("its output limit\n")
    assert backend.execute("echo hi", timeout=0).output == "hi\n"
    assert "NUL" in backend.execute("echo \0").output


def test_the_callers_mistakes_are_raised(box):
    box.close()
    with pytest.raises(SandboxError, match="closed"):
        FumehoodSandbox(box).execute("true")
    with pytest.raises(TypeError, match="not AsyncSandbox"):
        FumehoodSandbox(AsyncSandbox())
    assert "fumehood[deepagents]" in complaint_without("deepagents", "deepagents")
