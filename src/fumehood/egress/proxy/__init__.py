"""What happens to one admitted connection.

`connection` reads the client's first bytes (`opening`) and picks a way. TLS and unknown protocols are
tunnelled (`pump`). HTTP, plain or inside TLS that we end, goes request by request (`exchange`): `messages`
reads and writes them, `heads` says what is sent on, and `scrub` takes secrets out of what comes back.
`dial` reaches the server, through the host's own proxy (`upstream`) if it has one. Under `fumehood serve`, a
request to a model is `metered`.
"""

from fumehood.egress.proxy.connection import Proxy

__all__ = ["Proxy"]
