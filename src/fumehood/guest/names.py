"""In a sandbox with no network, say at once that no name exists, and note what was asked for."""

from __future__ import annotations

import _socket

from fumehood.wire import dns

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fumehood.guest.supervisor import Supervisor

MOST_NOTED = 32


def refuse_lookup(guest: Supervisor, fd: int) -> None:
    resolver = _socket.socket(_socket.AF_INET, _socket.SOCK_DGRAM, 0, fd)
    try:
        packet, asker = resolver.recvfrom(dns.LARGEST_QUERY, _socket.MSG_DONTWAIT)
        if query := dns.parse(packet):
            if len(guest.asked) < MOST_NOTED:
                guest.asked[query.name.decode("latin-1")[:255]] = None
            resolver.sendto(query.answer(dns.NO_SUCH_NAME), _socket.MSG_DONTWAIT, asker)
    except OSError:
        return  # The asker has gone, or will ask again.
    finally:
        resolver.detach()
