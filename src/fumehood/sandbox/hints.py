"""Turn a workload's complaint into the change of policy that would help, wherever that can be known."""

from fumehood.backends.plan import Plan
from fumehood.policy import Policy


def hints(policy: Policy, plan: Plan, complaint: str, cwd: str, failed: bool) -> list[str]:
    """`complaint` is the end of what the workload said, and hostile."""
    return []
