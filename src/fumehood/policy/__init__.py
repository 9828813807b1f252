"""The one document that says what a sandbox may do.

A file becomes plain data (`formats`), which is checked key by key (`schema`, `values`, `units`) and laid
over what it extends (`layers`, `presets`). The result is a frozen `Policy` (`policy`) made of `sections`.
`narrowing` intersects two policies, and `paths` says which host paths a policy's entries mean.
Only a policy with network rules or secrets loads their readers (`network`, `credentials`), what hosts and
addresses mean (`hosts`, `ranges`) and how rules intersect (`overlap`); `refusals` words their denials.
What the gate reads is in `actions`, with its readers in `commands`, `tools`, `scopes` and `conditions`.
For whoever writes one, there are `json_schema`, `starter`, `secrets` and `spelling`.
"""

from fumehood.policy.policy import Policy, environment, resolve, with_flags
from fumehood.policy.presets import PRESETS
from fumehood.policy.sections import Env, Files, Limits, Network, Rate, Rule, Secret
from fumehood.policy.units import format_duration, format_size, parse_duration, parse_size

__all__ = [
    "PRESETS",
    "Env",
    "Files",
    "Limits",
    "Network",
    "Policy",
    "Rate",
    "Rule",
    "Secret",
    "environment",
    "format_duration",
    "format_size",
    "parse_duration",
    "parse_size",
    "resolve",
    "with_flags",
]
