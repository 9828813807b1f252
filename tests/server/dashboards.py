"""A signed-in client without a browser, and an agent that waits for an answer."""

import html
import re
import threading
from concurrent.futures import Future

import pytest
from parts import eventually

embedded = pytest.mark.parametrize("stores", ["embedded"])
ASKING = {"commands": {"ask": ["echo"], "deny": ["sudo"]}, "tools": {"storage_put": {"tier": 3}}}
PAGES = ("", "/approvals", "/sandboxes", "/stop", "/alerts", "/audit", "/usage", "/radius", "/compliance")


def token_in(response):
    return re.search(r'name="csrf" value="(\w+)"', response.text)[1]


def words(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def try_key(client, key):
    form = {"key": key, "csrf": token_in(client.get("/dashboard/sign-in"))}
    return client.post("/dashboard/sign-in", data=form)


class Viewer:
    def __init__(self, server, key):
        self.client = server.client()
        assert try_key(self.client, key).status_code == 303
        self.token = token_in(self.get(""))

    def get(self, path, **query):
        return self.client.get(f"/dashboard{path}", params=query or None)

    def post(self, path, **form):
        return self.client.post(f"/dashboard{path}", data={"csrf": self.token} | form)


def sandbox(member, **options):
    return member.agent.post("/v1/sandboxes", json=options).raise_for_status().json()["id"]


def held(member, path, **request):
    """The id of the question that a request raises, and a future of its response."""
    outcome = Future()

    def waiting():
        assert not outcome.done(), outcome.result().text
        return {each["id"] for each in member.approver.get("/v1/approvals").json()}

    def call():
        try:
            outcome.set_result(member.agent.post(path, **request))
        except Exception as error:
            outcome.set_exception(error)

    before = waiting()
    threading.Thread(target=call, daemon=True).start()
    return eventually(lambda: waiting() - before).pop(), outcome


def ask(member, box, command):
    return held(member, f"/v1/sandboxes/{box}/run", json={"command": command})


def recorded(member, **terms):
    return [each["record"] for each in member.admin.get("/v1/records", params=terms).json()]
