"""Join a sandbox to its egress. This is loaded only when the sandbox has a network, or has asked for one."""

import os
import warnings
from typing import TYPE_CHECKING, Any

import msgspec

from fumehood.audit.trail import Trail
from fumehood.backends.plan import HOME, Plan
from fumehood.egress.refusals import Refusals
from fumehood.egress.rules import Judge
from fumehood.errors import FumehoodWarning
from fumehood.policy import Policy
from fumehood.state import state_path

if TYPE_CHECKING:
    from fumehood.egress.service import Egress
    from fumehood.scan.redactor import Redactor


def prepare(policy: Policy, plan: Plan, trail: Trail) -> tuple["Egress", Plan]:
    from fumehood.egress.service import Egress

    changeable = tuple(path for path, writable in plan.grants if writable)
    egress = Egress(policy, trail.decision, changeable, plan.workspace if plan.is_shared else None)
    files, environment = egress.furnish(HOME, dict(plan.environment))
    plan = plan._replace(environment=tuple(environment.items()), home=plan.home + files)
    if sources := egress.secrets.files:
        hidden = plan.hidden or (os.path.realpath(state_path()),)
        plan = plan._replace(hidden=(*hidden, *map(os.path.realpath, sources)))
    if policy.secrets:
        _warn_of_unusable_secrets(policy)
        secrets = egress.secrets
        trail.scrub = lambda value: _scrubbed(value, secrets.redactor())
    return egress, plan


def refusals_without_egress(policy: Policy, trail: Trail) -> Refusals:
    """Where a back end has no network to give, not even the policy's own rules allow a name."""
    return Refusals(Judge(msgspec.structs.replace(policy.network, allow=())), trail.decision)


def _warn_of_unusable_secrets(policy: Policy) -> None:
    from fumehood.policy import overlap

    for name, secret in policy.secrets.items():
        if not any(overlap.rules((host,), (rule,)) for host in secret.hosts for rule in policy.network.allow):
            message = (
                f"secrets.{name}: no rule of network.allow reaches {', '.join(map(str, secret.hosts))}, and "
                "other servers get only the placeholder; give both the same host and port "
                "(a host with no port means 80 and 443)"
            )
            warnings.warn(message, FumehoodWarning, stacklevel=1)


def _scrubbed(value: Any, redactor: "Redactor") -> Any:
    """Plain data and results, with each secret's placeholder in place of its value."""
    if isinstance(value, str):
        return redactor.text(value)
    if isinstance(value, bytes | bytearray):
        return type(value)(redactor.feed(bytes(value)) + redactor.flush())
    if isinstance(value, dict):
        return {_scrubbed(key, redactor): _scrubbed(item, redactor) for key, item in value.items()}
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(_scrubbed(item, redactor) for item in value)
    if isinstance(value, tuple):
        return type(value)(*(_scrubbed(item, redactor) for item in value))
    if isinstance(value, msgspec.Struct):
        return type(value)(**_scrubbed_fields(value, redactor))
    return value


def _scrubbed_fields(value: msgspec.Struct, redactor: "Redactor") -> dict[str, Any]:
    return {name: _scrubbed(item, redactor) for name, item in msgspec.structs.asdict(value).items()}
