"""Drawing a page, and answering a refusal with one."""

import asyncio
import secrets
from collections.abc import Callable, Coroutine
from http import HTTPStatus
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from fumehood.errors import AuditError, FumehoodError
from fumehood.escape import printable
from fumehood.server.access import Guarded, Visit
from fumehood.server.dashboard import logins, spelling, watching
from fumehood.server.problems import Problem, translated

_POLICY = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
}
_NOTICES = {
    "approved": "Approved",
    "denied": "Denied",
    "ended": "Stopped",
    "resumed": "The stop is lifted. Agents can work again.",
}
"""A link can name one of these, and so cannot put words of its own on a page."""


def _finish(value: object) -> object:
    """Behind autoescape, for whatever a template forgets to pass through `visible`."""
    if value is None:
        return ""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_templates = Environment(
    loader=PackageLoader("fumehood.server.dashboard"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_finish,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    each.__name__: each
    for each in (spelling.visible, spelling.cut, spelling.gist, spelling.dated, spelling.relative)
}


async def drawn(template: str, **values: object) -> str:
    """On a thread, since a request that waits for approval can be a megabyte."""
    return await asyncio.to_thread(lambda: _templates.get_template(f"{template}.html").render(values))


def viewer(visit: Visit) -> dict[str, object]:
    return {"key": visit.key, "csrf": logins.form_token(logins.SESSION.read(visit.connection))}


async def page(visit: Visit, template: str, status: int = 200, **values: object) -> Response:
    notice = _NOTICES.get(visit.connection.query_params.get("done", ""))
    around = {"account": visit.account, "pulse": await watching.pulse(visit), "notice": notice}
    return HTMLResponse(await drawn(template, **viewer(visit), **around, **values), status, _POLICY)


async def sign_in_page(request: Request, problem: Problem | None = None) -> Response:
    cookie = logins.VISITOR.read(request)
    cookie = cookie if cookie.isascii() and cookie.isalnum() else secrets.token_hex(16)
    text = await drawn("sign_in", csrf=logins.form_token(cookie), problem=problem)
    response = HTMLResponse(text, problem.status if problem else 200, _POLICY)
    logins.VISITOR.write(request, response, cookie)
    return response


def onward(path: str) -> Response:
    return RedirectResponse(f"/dashboard{path}", 303)


def done(request: Request, path: str, notice: str) -> Response:
    return PlainTextResponse(_NOTICES[notice]) if _is_script(request) else onward(f"{path}?done={notice}")


def _is_script(request: Request) -> bool:
    return request.headers.get("accept") == "text/plain"


async def _refusal(request: Request, problem: Problem) -> Response:
    response: Response
    if _is_script(request) or problem.status == 303:
        response = PlainTextResponse(printable(problem.message), problem.status)
    elif problem.status == 401 or request.url.path == logins.SIGN_IN:
        response = await sign_in_page(request, problem)
        if problem.status == 401 and request.url.path != logins.SIGN_IN:
            logins.SESSION.write(request, response, "")
    else:
        csrf = logins.form_token(logins.SESSION.read(request))
        text = await drawn("refusal", problem=problem, heading=HTTPStatus(problem.status).phrase, csrf=csrf)
        response = HTMLResponse(text, problem.status, _POLICY)
    response.headers.update(problem.headers)
    return response


class _Page(Guarded):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def explained(request: Request) -> Response:
            try:
                return await handle(request)
            except FumehoodError as error:
                if isinstance(error, AuditError):
                    request.app.state.server.warn(str(error))
                return await _refusal(request, translated(error))

        return explained


def router(prefix: str = "/dashboard") -> APIRouter:
    return APIRouter(prefix=prefix, route_class=_Page, include_in_schema=False)
