"""What a request for a sandbox may say, and the policy that it comes to. No option is dropped in silence."""

import math
import os
from collections.abc import Mapping
from ipaddress import ip_network
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from fumehood.policy import Limits, Policy, format_size
from fumehood.server.fleet import LONGEST_TIMEOUT, TIMEOUT
from fumehood.server.problems import Problem

Seconds = Annotated[int, Field(ge=0, le=LONGEST_TIMEOUT)]
_Hosts = Annotated[list[Annotated[str, Field(max_length=300)]], Field(max_length=100)]
_ALL = "0.0.0.0/0"
NO_PAUSE = "a sandbox cannot be paused; a snapshot with mode='filesystem' keeps its files"
PUBLISHING = 'a port can be public if the tenant\'s policy lists it: network.publish = ["0:{}"]'
_UNSUPPORTED = {
    "autoPause": NO_PAUSE,
    "autoPauseMemory": NO_PAUSE,
    "autoResume": NO_PAUSE,
    "pausedRetentionSeconds": NO_PAUSE,
    "mcp": "there is no MCP gateway; start the MCP server as a command",
    "iam": "secrets come from the tenant's policy",
    "volumeMounts": "there are no volumes",
    "dnsServers": "the server looks up the names that the policy allows",
    "egressProxy": "connections leave through the server's own proxy",
    "rules": "to add a credential to requests, list it under [secrets] in the tenant's policy",
    "httpsPorts": "a port inside must speak plain HTTP",
}


class Asked(BaseModel):
    """A field that is not known here is refused, unless it asks for nothing."""

    model_config = ConfigDict(extra="allow", strict=True, alias_generator=to_camel)

    def refuse_the_rest(self) -> None:
        while self.model_extra:
            name, value = self.model_extra.popitem()
            if value not in (None, False, [], {"enabled": False}) and (value != {} or name == "mcp"):
                why = _UNSUPPORTED.get(name, "this server does not know it")
                raise Problem(400, f"the option {name!r:.80} is not supported: {why}")


class Network(Asked):
    allow_out: _Hosts | None = None
    deny_out: _Hosts | None = None
    allow_public_traffic: bool | None = None
    expose_localhost_ports: bool | None = None
    mask_request_host: str | None = Field(default=None, pattern=r"^([A-Za-z0-9.:_-]|\$\{PORT\}){1,255}$")


class NewSandbox(Asked):
    template: str = Field(default="base", alias="templateID")
    timeout: Seconds = int(TIMEOUT)
    metadata: dict[str, str] | None = None
    env_vars: dict[str, str] | None = None
    cpu_count: int | None = Field(default=None, ge=1, le=1 << 12)
    memory_mb: int | None = Field(default=None, alias="memoryMB", ge=1, le=1 << 30)
    secure: bool | None = Field(default=None, description="Whatever it says, a sandbox needs its token.")
    allow_internet_access: bool | None = Field(default=None, alias="allow_internet_access")
    network: Network | None = None

    def wish(self, ceiling: Policy) -> Mapping[str, object]:
        self.refuse_the_rest()
        sections: dict[str, object] = {
            "env": self.env_vars and {"set": self.env_vars},
            "limits": self._limits(ceiling),
            "network": self._network(ceiling),
        }
        return {name: section for name, section in sections.items() if section}

    def _limits(self, ceiling: Policy) -> dict[str, object]:
        most, limits = ceiling.limits, dict[str, object]()
        if self.cpu_count:
            if self.cpu_count > math.ceil(cpus(most)):
                raise _beyond("cpu_count", "limits.cpus", f"{cpus(most):g}")
            limits["cpus"] = self.cpu_count
        if self.memory_mb:
            if self.memory_mb << 20 > memory(most):
                raise _beyond("memory_mb", "limits.memory", format_size(memory(most)))
            limits["memory"] = f"{self.memory_mb}MiB"
        return limits

    def _network(self, ceiling: Policy) -> dict[str, Any]:
        """With E2B an allowance beats a denial, and with us a denial wins. So no wish holds both."""
        network = self.network or Network()
        network.refuse_the_rest()
        if network.expose_localhost_ports is False:
            raise Problem(400, "expose_localhost_ports=False is not supported: a visitor arrives by loopback")
        if network.allow_public_traffic and not ceiling.network.publish:
            raise Problem(
                403, f"allow_public_traffic is refused; {PUBLISHING.format('PORT')}", rule="network.publish"
            )
        allowed, denied = network.allow_out or [], network.deny_out or []
        is_closed = self.allow_internet_access is False or _ALL in denied
        if _ALL in allowed:  # It undoes every denial but those of IPv6.
            allowed, denied, is_closed = [], [entry for entry in denied if ":" in entry], False
        if allowed and denied and not is_closed:
            raise Problem(
                400, "allow_out cannot make exceptions to deny_out, unless deny_out is all traffic, 0.0.0.0/0"
            )
        if allowed or is_closed:
            return {"allow": list(map(_on_every_port, allowed)), "registries": [], "ask_unlisted": False}
        return {"deny": list(map(_on_every_port, denied))} if denied else {}


def cpus(limits: Limits) -> float:
    return min(limits.cpus or math.inf, len(os.sched_getaffinity(0)))


def memory(limits: Limits) -> int:
    return limits.memory or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _on_every_port(entry: str) -> str:
    try:
        block = ip_network(entry, strict=False)
    except ValueError:
        return entry if ":" in entry else f"{entry}:*"
    return f"[{block}]:*" if block.version == 6 else f"{block}:*"


def _beyond(option: str, rule: str, most: str) -> Problem:
    return Problem(403, f"{option} is more than the {most} that {rule} and the machine allow", rule=rule)
