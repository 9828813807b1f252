"""The SDK's sandbox client. Policy and host folder are the client's own: no saved state can widen them."""

import os
import uuid
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from agents.sandbox import Manifest
from agents.sandbox.session import BaseSandboxClient, SandboxSession, SandboxSessionState
from agents.sandbox.snapshot import NoopSnapshot, SnapshotBase, SnapshotSpec, resolve_snapshot

from fumehood import AsyncSandbox, Policy, Session, Unsupported
from fumehood.integrations.openai_agents.workspace import Workspace

if TYPE_CHECKING:
    from fumehood.backends.interface import Backend


class State(SandboxSessionState):
    type: Literal["fumehood"] = "fumehood"


class FumehoodSandboxClient(BaseSandboxClient[None]):
    """The arguments are those of `Sandbox`. Each of the SDK's sessions gets a sandbox of its own."""

    backend_id = "fumehood"
    supports_default_options = True

    def __init__(
        self,
        policy: Policy | str | os.PathLike[str] | None = None,
        *,
        workspace: str | os.PathLike[str] | None = None,
        backend: "str | Backend" = "auto",
        session: Session | None = None,
    ) -> None:
        self._policy, self._workspace, self._backend, self._session = policy, workspace, backend, session

    async def create(
        self,
        *,
        snapshot: SnapshotSpec | SnapshotBase | None = None,
        manifest: Manifest | None = None,
        options: None = None,
    ) -> SandboxSession:
        if options is not None:
            raise TypeError("FumehoodSandboxClient takes no options; give it a policy")
        manifest, name = manifest or Manifest(), uuid.uuid4()
        if manifest.root != Manifest().root:
            raise Unsupported(
                "a manifest cannot choose its root; for a host folder, give the client workspace="
            )
        saved = resolve_snapshot(snapshot, str(name))
        return await self._open(State(session_id=name, manifest=manifest, snapshot=saved))

    async def resume(self, state: SandboxSessionState) -> SandboxSession:
        """In a new sandbox, since none outlives its owner."""
        if not isinstance(state, State):
            raise TypeError(f"this state is of a {state.type} sandbox, which fumehood cannot resume")
        state.assert_path_grants_rebound()
        return await self._open(state)

    async def delete(self, session: SandboxSession) -> SandboxSession:
        if not isinstance(session._inner, Workspace):
            raise TypeError("this session is not one of fumehood's")
        await session._inner.shutdown()
        return session

    def deserialize_session_state(self, payload: dict[str, object]) -> SandboxSessionState:
        return self._deserialize_session_state_payload(payload, State)

    async def _open(self, state: State) -> SandboxSession:
        for problem in _unsupported(state.manifest):
            raise Unsupported(problem)
        if is_lasting := self._workspace is not None:
            # Before it restores a snapshot, the SDK empties the workspace.
            if await state.snapshot.restorable(dependencies=self._resolve_dependencies()):
                raise Unsupported("a snapshot cannot be restored over a host folder; leave out workspace=")
            state.snapshot = NoopSnapshot(id=state.snapshot.id)
        box = await AsyncSandbox(
            self._policy, workspace=self._workspace, backend=self._backend, session=self._session
        )
        state.manifest = state.manifest.model_copy(update={"root": box.workspace})
        return self._wrap_session(Workspace(box, state, is_lasting))


def _unsupported(manifest: Manifest) -> Iterable[str]:
    if manifest.users or manifest.groups:
        yield "a sandbox has one user, so a manifest cannot add users or groups"
    if manifest.mount_targets():
        yield "a manifest cannot mount storage; mount it on the host, and grant that under files.read"
    if any(grant.host_path for grant in manifest.extra_path_grants):
        yield "a path grant cannot have a host_path; grant the path under files.read or files.write"
