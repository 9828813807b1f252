"""Keep safe what the host later executes from a writable folder."""

from fumehood.backends.plan import Plan
from fumehood.decision import Decision
from fumehood.policy import Policy


class Guard:
    def __init__(self, policy: Policy, plan: Plan, folders: list[str], sandbox: str) -> None:
        """Look, and change nothing. `folders` are the writable grants to guard."""
        self.pinned: tuple[str, ...] = ()
        """Existing files, folders and links, which the back end makes read-only if it can."""
        self.epilogue: tuple[str, ...] = ()
        """A file, then a command that the back end runs if that file outlasts the sandbox's owner."""

    def begin(self) -> None:
        """The start is on record, and no workload exists yet."""

    def sweep(self) -> list[Decision]:
        """A command or cell has ended."""
        return []

    def finish(self) -> list[Decision]:
        """Every process of the sandbox has ended."""
        return []
