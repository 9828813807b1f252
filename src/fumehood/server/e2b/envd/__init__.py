"""What E2B's SDKs ask of the daemon in a sandbox. Here there is none: each call is an action of `Sandbox`."""

from fumehood.server import access
from fumehood.server.e2b.envd import contents, folders, processes, watches

router = access.router(include_in_schema=False)
for _part in (contents, folders, processes, watches):
    router.include_router(_part.router)
