"""Ready-made approvers: a `terminal`, a `queue` in the state folder, and a `webhook` in front of that queue.

Each is called on a thread of its own, and returns soon after its request is over.
"""

import os

from fumehood.errors import PolicyError
from fumehood.gate.asking import Approver
from fumehood.policy.actions import Approvals


def from_policy(approvals: Approvals) -> Approver:
    """For a policy that names a queue or a webhook."""
    if not (endpoint := approvals.webhook):
        from fumehood.gate.approvers.queue import QueueApprover

        return QueueApprover()
    from fumehood.gate.approvers.webhook import WebhookApprover

    secret = os.environ.get(endpoint.secret) if endpoint.secret else None
    if endpoint.secret and not secret:
        raise PolicyError(f"approvals.webhook.secret: the variable {endpoint.secret} is not set, or is empty")
    try:
        return WebhookApprover(endpoint.url, secret)
    except ValueError as error:
        raise PolicyError(f"approvals.webhook: {error}") from None
