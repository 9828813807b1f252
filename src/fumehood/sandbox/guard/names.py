"""The files that a host executes or obeys."""


def why_protected(path: str) -> str | None:
    """For a path relative to a workspace: what would run it, or None if it is an ordinary file."""
    return "git" if "/.git/hooks/" in f"/{path}" else None
