"""Changes that a sandbox made to a copy-on-write workspace, held until someone applies them."""

from fumehood.policy import Policy


def begin(store: str, workspace: str, policy: Policy) -> None:
    """Make the store, with the empty folders `upper` and `work`. No workload exists yet."""
    import os

    for name in ("upper", "work"):
        os.makedirs(f"{store}/{name}")


def end(store: str) -> None:
    """Every process of the sandbox has ended, or it never started."""


class Review:
    def __init__(self, id: str) -> None:
        self.id = id
