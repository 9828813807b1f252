"""A sandbox's one way out to the network. None of it is loaded for a sandbox that has no network rules.

`rules` decides, with no I/O. `service` answers a sandbox's name lookups (`names`) and its connections, on the
background `loop`, and hands each admitted one to the `proxy`. `ports` leads the other way, into the sandbox.
"""
