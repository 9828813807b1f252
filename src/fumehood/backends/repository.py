"""The parts of a workspace's git repository that lie outside it, as for a worktree or a submodule."""


def outside_folders(workspace: str) -> list[str]:
    """Real paths, which are granted as the workspace is."""
    return []
