"""The dashboard: pages that the server draws, for one tenant's approvers and admins.

A page is a route like any other, whose credential is a cookie. No page needs the script, which keeps two
lists fresh. Whatever needs real sandboxes or a look at the host is done by `examiner`, in a child process.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fastapi import FastAPI


def install(app: "FastAPI") -> None:
    """The imports are here so that the child need not make them."""
    from fumehood.server.dashboard import assurance, audit, entrance, examinations, live, oversight, usage

    app.state.examinations, app.state.streams = examinations.Examinations(), live.Streams()
    for part in (entrance, oversight, live, audit, usage, assurance):
        app.include_router(part.router)
