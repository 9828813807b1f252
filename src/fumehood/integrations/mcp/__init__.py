"""`fumehood mcp`: a sandbox as an MCP server, and a guard around someone else's.

Towards the client, `serving` speaks the protocol, `questions` carries the gate's questions to the user, and
`content` words the results. It serves either the `workbench`, a sandbox's own actions, or the `guard`.

The guard takes its server to be hostile. Only `connection` touches the server's streams, `definitions`
and `replies` keep only what may be passed on, and the `catalogue` and its `pins` decide which tools exist.

None of this is public but the command.
"""
