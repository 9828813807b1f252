"""Which addresses are off limits unless the policy names them, whatever they are dressed as.

Several IPv6 ranges carry an IPv4 address inside, and a gateway delivers to that one. So they are judged by
what they carry: on an IPv6-only network, every public host is reached through NAT64.
"""

from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address, ip_network

from fumehood.policy.ranges import special

_NAT64 = IPv6Network("64:ff9b::/96")


def carried(address: str) -> tuple[str, ...]:
    """The IPv4 addresses that a gateway would find in an IPv6 one: mapped, NAT64, 6to4 or Teredo."""
    if ":" not in address:
        return ()
    outer = IPv6Address(address)
    translated = IPv4Address(outer.packed[-4:]) if outer in _NAT64 else None
    inside = (outer.ipv4_mapped, translated, outer.sixtofour, *(outer.teredo or ()))
    return tuple(str(inner) for inner in inside if inner is not None)


@lru_cache(maxsize=1024)
def off_limits(address: str) -> str | None:
    """What kind of address this is, such as "loopback"; None if it is a public one."""
    kinds = (special(ip_network(ip_address(real))) for real in carried(address) or (address,))
    return next(filter(None, kinds), None)
