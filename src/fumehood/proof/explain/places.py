"""How real paths lie within one another."""

from collections.abc import Iterable

from fumehood.hostpaths import within


def inside(path: str, folders: Iterable[str]) -> bool:
    return any(within(path, folder) for folder in folders)


def outermost(paths: Iterable[str]) -> list[str]:
    kept: list[str] = []
    for path in sorted(paths, key=lambda path: path.split("/")):
        if not inside(path, kept[-1:]):
            kept.append(path)
    return kept
