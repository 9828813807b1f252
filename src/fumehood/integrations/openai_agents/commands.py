"""Commands as the SDK's tools run them: whoever asks waits for a while, and the command may go on."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from agents.sandbox.session.pty_types import PtyExecUpdate, truncate_text_by_tokens

from fumehood import AsyncProcess, Denied, SandboxError
from fumehood.integrations.remarks import REFUSED, remark, with_remarks

_SHELLS = {(shell, flag) for shell in ("sh", "bash", "/bin/sh", "/bin/bash") for flag in ("-c", "-lc")}
_KEPT_AT_EACH_END = 1 << 19
_GAP = b"\n" + remark("output is left out here").encode()


def unwrapped(command: Sequence[str | Path]) -> str | list[str]:
    """Command rules must see the line itself, and a login shell would reset the PATH of the toolchains."""
    words = list(map(str, command))
    return words[2] if len(words) == 3 and (words[0], words[1]) in _SHELLS else words


class Job:
    def __init__(self, number: int, process: AsyncProcess, has_terminal: bool, is_held: bool) -> None:
        self.number, self.process, self.has_terminal = number, process, has_terminal
        self._is_held = is_held

    async def attend(self, seconds: float, most_tokens: int | None) -> PtyExecUpdate:
        output, exit_code = bytearray(), None
        try:
            if self._is_held:
                result = await self.process.wait(seconds)
                _add(output, result.stdout_bytes + result.stderr_bytes + _GAP * result.truncated)
            else:
                async with asyncio.timeout(seconds):
                    await self._gather(output)
                result = await self.process.wait()
            text, exit_code = with_remarks(output.decode(errors="replace"), result), result.exit_code
        except TimeoutError:
            text = output.decode(errors="replace")
        except Denied as denied:
            text, exit_code = remark(denied), REFUSED
        text, tokens = truncate_text_by_tokens(text, most_tokens)
        return PtyExecUpdate(self.number if exit_code is None else None, text.encode(), exit_code, tokens)

    async def type(self, text: str, seconds: float) -> None:
        if not self.has_terminal:
            raise RuntimeError("stdin is not available for this process")  # The SDK knows it by these words.
        with suppress(SandboxError):  # It has ended, which `attend` will report.
            await asyncio.wait_for(self.process.write(text), seconds)

    async def _gather(self, output: bytearray) -> None:
        async for chunk in self.process.stream():
            _add(output, chunk.data)
            await asyncio.sleep(0)  # Or a command that never stops talking would hold off the timeout.


def _add(output: bytearray, data: bytes) -> None:
    output += data
    if len(output) > 2 * _KEPT_AT_EACH_END:
        output[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END] = _GAP
