"""The way in and out, and the files that every page loads."""

import hashlib
from importlib.resources import files

from fastapi import Request, Response

from fumehood.decision import Decision
from fumehood.server.access import Visiting, needs
from fumehood.server.dashboard import logins, pages
from fumehood.server.keys import ROLES
from fumehood.server.problems import Problem, not_found

router = pages.router(prefix="")
_KINDS = {"style.css": "text/css", "live.js": "text/javascript", "icon.svg": "image/svg+xml"}
_FILES = {name: files(__package__).joinpath("static", name).read_bytes() for name in _KINDS}


@router.get("/")
@router.get("/dashboard/")
@needs()
async def lead_in() -> Response:
    return pages.onward("")


@router.get("/dashboard/static/{name}")
@needs()
async def static_file(request: Request, name: str) -> Response:
    if name not in _FILES:
        raise not_found("file", name)
    headers = {"ETag": f'"{hashlib.sha256(_FILES[name]).hexdigest()[:16]}"', "Cache-Control": "no-cache"}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    return Response(_FILES[name], headers=headers, media_type=_KINDS[name])


@router.get(logins.SIGN_IN)
@needs()
async def sign_in_form(request: Request) -> Response:
    return await pages.sign_in_page(request)


@router.post(logins.SIGN_IN)
@needs(*ROLES["admin"], *ROLES["agent"], by=logins.by_pasted_key, body=logins.LONGEST_FORM)
async def sign_in(visit: Visiting) -> Response:
    """An agent's key is let this far, to be told which one is wanted."""
    if visit.key.role == "agent":
        refusal = "that is an agent's key, and an agent must never approve its own actions"
        if count := await visit.server.damper.refuse(visit.key.id):
            visit.record("login", {"times": count}, Decision.deny("keys", refusal))
        raise Problem(403, refusal, command=f"fumehood tenant key {visit.key.tenant} --role approver")
    visit.record("login", {"to": "dashboard"})
    response = pages.onward("")
    logins.SESSION.write(visit.connection, response, await logins.begin(visit))
    return response


@router.post("/dashboard/sign-out")
@needs(body=logins.LONGEST_FORM)
async def sign_out(request: Request) -> Response:
    await logins.end(request.app.state.server, request)
    logins.SESSION.write(request, response := pages.onward("/sign-in"), "")
    return response
