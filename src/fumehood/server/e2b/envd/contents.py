"""Reading and writing files, and the health check."""

import os

from fastapi import Response

from fumehood.server import access, bodies
from fumehood.server.access import needs
from fumehood.server.api.answers import Json, calling
from fumehood.server.api.files import Content, write_from
from fumehood.server.e2b.answers import explained
from fumehood.server.e2b.envd.connect import check_user
from fumehood.server.e2b.envd.folders import absolute
from fumehood.server.e2b.envd.signatures import by_token_or_signature
from fumehood.server.e2b.envd.turns import IN_TURN
from fumehood.server.e2b.envd.uploads import uploaded
from fumehood.server.e2b.leases import Leased
from fumehood.server.e2b.tokens import Inside, by_token
from fumehood.server.problems import Problem

router = access.router()


@router.get("/health", status_code=204)
@needs("sandboxes", by=by_token)
async def health(live: Inside) -> None:
    """A sandbox that has ended does not get this far."""


@router.get("/files", dependencies=IN_TURN)
@needs("sandboxes", by=by_token_or_signature)
async def read_file(request: Leased, live: Inside, path: str, username: str = "") -> Response:
    check_user(username)
    return Content(request, live, path)


@router.post("/files", dependencies=IN_TURN)
@needs("sandboxes", by=by_token_or_signature, body=bodies.UPLOAD)
async def write_files(request: Leased, live: Inside, path: str = "", username: str = "") -> Response:
    """`path` beats a part's own name, since it is what a signature covers."""
    check_user(username)
    if any(name.startswith("x-metadata-") for name in request.headers):
        raise Problem(400, "this server keeps no metadata with a file")
    written: list[dict[str, str]] = []
    with explained(live), calling(live):
        async for name, content in uploaded(request):
            if not (path or name) or (path and written):
                raise Problem(400, "give either a path and one file, or a name for each file")
            await write_from(live, path or name, content)
            full = absolute(live, path or name)
            written.append({"name": os.path.basename(full), "type": "file", "path": full})
    return Json(written)
