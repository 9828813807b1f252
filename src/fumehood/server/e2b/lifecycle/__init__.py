"""E2B's control plane: all that its SDKs ask with an API key."""

from fumehood.server import access
from fumehood.server.e2b.lifecycle import listing, metrics, sandboxes, snapshots, unsupported

router = access.router(tags=["e2b"])
for _part in (unsupported, sandboxes, listing, metrics, snapshots):
    router.include_router(_part.router)
