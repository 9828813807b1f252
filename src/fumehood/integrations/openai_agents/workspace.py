"""One sandbox, as the SDK's session. A refused command is a result, since an exception would end the run."""

import errno
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import IO, cast

from agents.sandbox.errors import ExecTimeoutError, WorkspaceReadNotFoundError
from agents.sandbox.session import BaseSandboxSession, SandboxSessionState
from agents.sandbox.session.pty_types import (
    PTY_PROCESS_ID_MIN,
    PTY_PROCESSES_MAX,
    PtyExecUpdate,
    clamp_pty_yield_time_ms,
    resolve_pty_write_yield_time_ms,
)
from agents.sandbox.types import ExecResult, User

from fumehood import AsyncSandbox, Denied, SandboxError, Unsupported
from fumehood.integrations.openai_agents import archive
from fumehood.integrations.openai_agents.commands import Job, unwrapped
from fumehood.integrations.remarks import REFUSED, remark, with_remarks

Account = str | User | None
_USUAL_WAIT = 10.0


class Workspace(BaseSandboxSession):
    def __init__(self, box: AsyncSandbox, state: SandboxSessionState, is_lasting: bool) -> None:
        self.state, self._box, self._is_running = state, box, False
        self._jobs: dict[int, Job] = {}
        self._numbers = count(PTY_PROCESS_ID_MIN)
        self._environment: dict[str, str] = {}
        self._set_start_state_preserved(is_lasting and state.workspace_root_ready)

    async def _ensure_backend_started(self) -> None:
        self._environment = await self.state.manifest.environment.resolve()

    async def _after_start(self) -> None:
        self._is_running = True

    async def _shutdown_backend(self) -> None:
        self._is_running = False
        await self._box.close()

    async def _after_start_failed(self) -> None:
        await self._shutdown_backend()

    async def running(self) -> bool:
        with suppress(SandboxError, Denied):
            return self._is_running and bool(await self._box.files.stat("."))
        return False

    def _prepare_exec_command(
        self, *command: str | Path, shell: bool | list[str], user: Account
    ) -> list[str]:
        _refuse(user)
        return super()._prepare_exec_command(*command, shell=shell, user=None)

    async def _exec_internal(self, *command: str | Path, timeout: float | None = None) -> ExecResult:
        try:
            result = await self._box.run(unwrapped(command), env=self._environment, timeout=timeout)
        except Denied as denied:
            return ExecResult(stdout=b"", stderr=remark(denied).encode(), exit_code=REFUSED)
        if result.limit == "time":
            raise ExecTimeoutError(command=command, timeout_s=timeout or self._box.policy.limits.time)
        stderr = result.stderr_bytes + with_remarks("", result).encode()
        return ExecResult(stdout=result.stdout_bytes, stderr=stderr, exit_code=result.exit_code)

    def supports_pty(self) -> bool:
        return True

    async def pty_exec_start(
        self,
        *command: str | Path,
        timeout: float | None = None,
        shell: bool | list[str] = True,
        user: Account = None,
        tty: bool = False,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> PtyExecUpdate:
        line = unwrapped(self._prepare_exec_command(*command, shell=shell, user=user))
        if len(self._jobs) >= PTY_PROCESSES_MAX:
            await self._jobs.pop(min(self._jobs, key=self._worth)).process.kill()
        try:
            process = await self._box.spawn(line, pty=tty, env=self._environment, timeout=timeout)
        except (Denied, ValueError) as refusal:
            return PtyExecUpdate(None, remark(refusal).encode(), REFUSED, None)
        # Some filters can only judge an output whole, and secrets are not scrubbed from a stream.
        is_held = bool(self._box.policy.filters.output or (self._box.policy.secrets and not tty))
        job = Job(next(self._numbers), process, tty, is_held)
        self._jobs[job.number] = job
        if not tty:
            with suppress(SandboxError):
                await process.close_stdin()
        wait = clamp_pty_yield_time_ms(int(1000 * (_USUAL_WAIT if yield_time_s is None else yield_time_s)))
        return await self._attend(job, wait / 1000, max_output_tokens)

    async def pty_write_stdin(
        self,
        *,
        session_id: int,
        chars: str,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> PtyExecUpdate:
        job = self._resolve_pty_session_entry(pty_processes=self._jobs, session_id=session_id)
        asked = int(1000 * (yield_time_s or 0))
        seconds = resolve_pty_write_yield_time_ms(yield_time_ms=asked, input_empty=not chars) / 1000
        if chars:
            try:
                await job.type(chars, seconds)
            except TimeoutError:
                told = remark("the command did not read all of that in time, and the rest is dropped")
                return PtyExecUpdate(job.number, told.encode(), None, None)
        return await self._attend(job, seconds, max_output_tokens)

    async def pty_terminate_all(self) -> None:
        while self._jobs:
            with suppress(SandboxError):
                await self._jobs.popitem()[1].process.kill()

    def _worth(self, number: int) -> tuple[bool, int]:
        return self._jobs[number].process.exit_code is None, number

    async def _attend(self, job: Job, seconds: float, most_tokens: int | None) -> PtyExecUpdate:
        update = await job.attend(seconds, most_tokens)
        if update.process_id is None:
            self._jobs.pop(job.number, None)
        return update

    async def read(self, path: Path, *, user: Account = None) -> io.IOBase:
        _refuse(user)
        try:
            return io.BytesIO(await self._box.files.read(self.normalize_path(path)))
        except FileNotFoundError as error:
            raise WorkspaceReadNotFoundError(path=path, cause=error) from error

    async def write(self, path: Path, data: io.IOBase, *, user: Account = None) -> None:
        _refuse(user)
        await self._box.files.write(self.normalize_path(path, for_write=True), _chunks(data))

    async def _write_new_file(
        self, path: Path, data: io.IOBase, *, user: Account = None, owner_only: bool = False
    ) -> None:
        _refuse(user)
        target = self.normalize_path(path, for_write=True)
        with suppress(FileNotFoundError):
            await self._box.files.stat(target)
            raise FileExistsError(errno.EEXIST, "File exists", str(path))
        await self._box.files.write(target, _chunks(data), mode=0o600 if owner_only else None)

    async def mkdir(self, path: Path | str, *, parents: bool = False, user: Account = None) -> None:
        if not parents:
            return await super().mkdir(path, user=user)
        _refuse(user)
        return await self._box.files.mkdir(self.normalize_path(path, for_write=True))

    def _should_compute_snapshot_fingerprint_on_persist(self) -> bool:
        return False  # It serves to reuse a live workspace, and a private one is never resumed alive.

    async def _clear_workspace_root_on_resume(self) -> None:
        """A snapshot is only ever restored into a new private workspace."""

    async def persist_workspace(self) -> io.IOBase:
        return await archive.save(self._box, self._persist_workspace_skip_relpaths())

    async def hydrate_workspace(self, data: io.IOBase) -> None:
        await archive.restore(self._box, data)


def _refuse(user: Account) -> None:
    if user:
        raise Unsupported("a sandbox has one user, so nothing can run as another; leave out run_as and user")


def _chunks(data: io.IOBase) -> Iterator[bytes]:
    """The SDK's own streams have `read` and little else."""
    while chunk := cast(IO[bytes], data).read(1 << 20):
        yield chunk
