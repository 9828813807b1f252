"""What a sandbox's private HOME starts with: git's identity, and links to the caches that last."""

from fumehood.policy import Files

Entry = tuple[str, str, str]
"""A name relative to HOME, "file" or "link", and the file's text or the link's target."""


def furnish(files: Files, workspace: str | None) -> tuple[tuple[Entry, ...], tuple[str, ...]]:
    """The entries, and the real host folders to grant for writing, which need not exist yet."""
    return (), ()
