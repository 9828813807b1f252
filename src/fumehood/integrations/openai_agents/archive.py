"""The SDK's snapshots are tar files. They pass through a host folder, so that no command need be allowed."""

import asyncio
import io
import tarfile
import tempfile
from pathlib import Path
from typing import IO, cast

from agents.sandbox.util.tar_utils import safe_extract_tarfile

from fumehood import AsyncSandbox


async def save(box: AsyncSandbox, skipped: set[Path]) -> io.IOBase:
    with tempfile.TemporaryDirectory(prefix="fumehood-") as folder:
        await box.files.download(box.workspace, folder)
        return await asyncio.to_thread(_pack, folder, skipped)


async def restore(box: AsyncSandbox, archive: io.IOBase) -> None:
    with tempfile.TemporaryDirectory(prefix="fumehood-") as folder:
        await asyncio.to_thread(_unpack, archive, folder)
        await box.files.upload(folder, box.workspace)


def _pack(folder: str, skipped: set[Path]) -> io.IOBase:
    archive = tempfile.TemporaryFile()  # noqa: SIM115  The SDK closes it.
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.add(folder, ".", filter=lambda member: None if Path(member.name) in skipped else member)
    archive.seek(0)
    return cast(io.IOBase, archive)


def _unpack(archive: io.IOBase, folder: str) -> None:
    with tarfile.open(fileobj=cast(IO[bytes], archive)) as tar:
        safe_extract_tarfile(tar, root=Path(folder), allow_external_symlink_targets=False)
