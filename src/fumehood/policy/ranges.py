"""The address ranges that are not the public internet, after IANA's special-purpose registries.

The table is our own because `ipaddress.is_global` gives different answers in different releases of Python.
"""

from ipaddress import ip_network

from fumehood.policy.hosts import Block

# The first match names the kind.
_TABLE = {
    "unspecified": "0.0.0.0/8 ::/128",
    "loopback": "127.0.0.0/8 ::1/128",
    "private": "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 fc00::/7 fec0::/10",
    "link-local": "169.254.0.0/16 fe80::/10",
    "carrier": "100.64.0.0/10",
    "multicast": "224.0.0.0/4 ff00::/8",
    "cloud-internal": "168.63.129.16/32",
    "reserved": "192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 "
    "240.0.0.0/4 ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20",
}
_RANGES = [(ip_network(cidr), kind) for kind, cidrs in _TABLE.items() for cidr in cidrs.split()]


def special(addresses: Block) -> str | None:
    """The kind of a range that the addresses overlap; None if all of them are public."""
    alike = ((cidr, kind) for cidr, kind in _RANGES if cidr.version == addresses.version)
    return next((kind for cidr, kind in alike if cidr.overlaps(addresses)), None)
