"""A sandbox as E2B's API describes one."""

from fumehood.server.access import Visit
from fumehood.server.e2b.lifecycle.wishes import NewSandbox
from fumehood.server.e2b.tokens import Tokens
from fumehood.server.fleet import Live

ENVD_VERSION = "0.6.4"
"""The SDKs choose by it what they may ask of a sandbox."""
_NO_DOMAIN = "the-server-has-no-domain.invalid"
"""Told of no domain, the SDKs would give out addresses under E2B's own, and tokens would go there."""


class Origin:
    """What was asked for. A sandbox that came by another way in has the defaults."""

    def __init__(self, _: Live) -> None:
        self.asked = NewSandbox()


def opened(visit: Visit, live: Live) -> dict[str, object]:
    """With its tokens, so only for a key that may run sandboxes."""
    pair = live.part(Tokens).of(visit.key)
    return {
        "sandboxID": live.id,
        "templateID": live.part(Origin).asked.template,
        "clientID": "fumehood",
        "envdVersion": ENVD_VERSION,
        "domain": visit.server.settings.domain or _NO_DOMAIN,
        "envdAccessToken": pair.access,
        "trafficAccessToken": pair.traffic,
    }
