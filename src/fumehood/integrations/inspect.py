"""The sandbox type `fumehood` for Inspect AI, which finds it by entry point. Each sample gets its own."""

import errno
import os
from functools import partial
from typing import Literal, overload

from fumehood import AsyncSandbox, Result
from fumehood.integrations.remarks import REFUSED, remark, translated, with_remarks

try:
    import anyio
    from inspect_ai.util import (
        ExecResult,
        OutputLimitExceededError,
        SandboxEnvironment,
        SandboxEnvironmentConfigType,
        SandboxEnvironmentLimits,
        SandboxTimeoutError,
        SandboxUnavailableError,
        SandboxUserUnsupportedError,
        sandboxenv,
    )
except ImportError as error:
    raise ImportError("this adapter needs Inspect AI: pip install 'fumehood[inspect]'") from error

__all__ = ["FumehoodEnvironment"]

_translated = partial(translated, SandboxUnavailableError)


@sandboxenv(name="fumehood")
class FumehoodEnvironment(SandboxEnvironment):
    """Its configuration is a policy file or a preset's name."""

    def __init__(self, sandbox: AsyncSandbox) -> None:
        super().__init__()
        self.sandbox = sandbox

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        if not isinstance(config, str | None):
            raise TypeError(f"fumehood takes a policy file or a preset's name, not {type(config).__name__}")
        return {"default": cls(await AsyncSandbox(config))}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        with anyio.CancelScope(shield=True):
            for environment in environments.values():
                await environment.as_type(cls).sandbox.close()

    def default_polling_interval(self) -> float:
        return 0.2

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        try:
            with _translated():
                await self._check_user(user)
                result = await self.sandbox.run(cmd, stdin=input, cwd=cwd, env=env, timeout=timeout)
        except ValueError as problem:  # A NUL from the model, say. Raising would end the whole sample.
            return ExecResult(False, REFUSED, "", remark(problem))
        self._check_limits(result)
        forbidden = os.strerror(errno.EACCES)
        if result.exit_code == REFUSED and result.stderr == f"fumehood: {cmd[0]}: {forbidden}\n":
            raise PermissionError(errno.EACCES, " ".join((forbidden, *result.hints)), cmd[0])
        return ExecResult(result.ok, result.exit_code, result.stdout, with_remarks(result.stderr, result))

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        with _translated():
            await self._check_user(user)
            await self.sandbox.files.write(file, contents)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        with _translated():
            await self._check_user(user)
            if (found := await self.sandbox.files.stat(file, follow=True)).kind == "file":
                _check_file_size(found.size)
            data = await self.sandbox.files.read(file)
        _check_file_size(len(data))  # It may have grown.
        return data.decode() if text else data

    async def _check_user(self, user: str | None) -> None:
        """Inspect asks for root at the start of every sample, to learn whether it can be had."""
        if user is None:
            return
        if user in ("root", "0") or user not in (await self.sandbox.run("id -u; id -un")).stdout.split():
            raise SandboxUserUnsupportedError(
                f"a fumehood sandbox has one user, without privileges, and cannot act as {user!r}"
            )

    def _check_limits(self, result: Result) -> None:
        most = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        if result.limit == "time":
            output = (result.stdout + result.stderr)[:most]
            raise SandboxTimeoutError("the command reached its time limit", output, reason="command")
        if max(len(result.stdout_bytes), len(result.stderr_bytes)) > most:
            limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR
        elif result.truncated:
            limit = f"{len(result.stdout_bytes) + len(result.stderr_bytes)} bytes (limits.output)"
        else:
            return
        raise OutputLimitExceededError(limit, (result.stdout + result.stderr)[:most])


def _check_file_size(size: int) -> None:
    if size > SandboxEnvironmentLimits.MAX_READ_FILE_SIZE:
        raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
