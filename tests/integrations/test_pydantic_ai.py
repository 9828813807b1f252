import anyio
import pytest
from integrations.frameworks import EXAMPLES, complaint_without, output_of
from parts import processes_with
from pydantic_ai.workspaces import (
    Workspace,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
)
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite

from fumehood import AsyncSandbox, Policy, PolicyError
from fumehood.integrations.pydantic_ai import FumehoodBackend, FumehoodWorkspace

pytestmark = [pytest.mark.once, pytest.mark.anyio]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def sandboxes():
    async with FumehoodWorkspace() as sandboxes:
        yield sandboxes


class TestConformance(WorkspaceBackendSuite):
    @pytest.fixture
    def backend(self, sandboxes):
        return sandboxes.attach()

    @pytest.fixture
    def fresh_backend(self, sandboxes):
        return sandboxes.attach

    @pytest.fixture
    def attach_backend(self, sandboxes):
        return sandboxes.attach

    @pytest.fixture
    def destroy_environment(self, sandboxes):
        return lambda backend: sandboxes.destroy(backend.ref)


def test_the_agent_keeps_a_sandbox_for_each_conversation(tmp_path):
    output = output_of(EXAMPLES / "pydantic_ai_agent.py", tmp_path)
    assert "Same conversation: exit 0: 100 numbers\n" in output
    assert "New conversation: exit 1: wc: numbers: No such file" in output
    assert "Refused: exit 126: fumehood: denied by commands.deny: git push" in output


async def test_a_ref_leads_only_to_ones_own_sandboxes(sandboxes):
    ours = sandboxes.attach()
    await ours.write_bytes("/tmp/note", b"ours")
    assert await sandboxes.get_workspace(None, ref=ours.ref).read_bytes("/tmp/note") == b"ours"
    assert sandboxes.get_workspace(None, ref=WorkspaceRef(provider="local", id=ours.ref.id)) is None
    with pytest.raises(WorkspaceUnavailableError, match="another FumehoodWorkspace"):
        await FumehoodWorkspace().attach(ours.ref).read_bytes("/tmp/note")
    kept = FumehoodBackend(ours.sandbox)
    await sandboxes.close()
    with pytest.raises(WorkspaceUnavailableError, match="the sandbox is closed"):
        await kept.exists("/tmp/note")


async def test_a_cancelled_block_ends_every_sandbox(marker):
    with anyio.CancelScope() as scope:
        async with FumehoodWorkspace() as sandboxes:
            for _ in range(2):
                await sandboxes.attach().sandbox.spawn(f"exec -a {marker} sleep 600")
            with anyio.fail_after(60):
                while len(processes_with(marker)) < 2:
                    await anyio.sleep(0.02)
            scope.cancel()
    assert not processes_with(marker)


async def test_files_need_no_commands_and_obey_the_policy(workspace, canary):
    policy = Policy.from_dict({"commands": {"allow": []}, "files": {"deny": [".env"]}})
    async with AsyncSandbox(policy, workspace=workspace) as box:
        files = Workspace(FumehoodBackend(box))
        await files.write_text("a/one", "text")
        await files.copy("a", "b")
        await files.move("b/one", "two")
        assert (workspace / "two").read_text() == "text"
        assert not await files.exists(str(canary))
        with pytest.raises(PermissionError, match=r"files\.deny: \.env"):
            await files.write_text(".env", "")
        assert (await files.run(["ls"], cwd="a")).exit_code == 126


async def test_a_folder_moves_between_file_systems(workspace):
    async with AsyncSandbox(workspace=workspace) as box:
        files = Workspace(FumehoodBackend(box))
        await files.write_text("/tmp/made/file", "text")
        with pytest.raises(OSError, match="Read-only"):
            await files.move("/tmp/made", "/usr/made")
        await files.move("/tmp/made", "out/made")
        assert (workspace / "out/made/file").read_text() == "text"
        assert not await files.exists("/tmp/made")


async def test_the_policys_limits_are_the_frameworks_errors():
    async with FumehoodWorkspace(Policy.from_dict({"limits": {"output": 1000, "time": "2s"}})) as sandboxes:
        backend = sandboxes.attach()
        with pytest.raises(WorkspaceOutputLimitError) as caught:
            await backend.run(["yes"])
        assert (caught.value.limit, caught.value.stdout) == (1000, "y\n" * 500)
        with pytest.raises(WorkspaceTimeoutError):
            await backend.run(["sleep", "60"], timeout=600)


def test_the_callers_mistakes_are_raised_at_once(box):
    with pytest.raises(PolicyError):
        FumehoodWorkspace("no-such-policy.toml")
    with pytest.raises(TypeError, match="wokspace"):
        FumehoodWorkspace(wokspace=".")
    with pytest.raises(TypeError, match="not Sandbox"):
        FumehoodBackend(box)
    assert "fumehood[pydantic-ai]" in complaint_without("pydantic_ai", "pydantic_ai")
