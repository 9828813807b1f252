"""Short ways to call fumehood's own routes."""

import socket
from contextlib import contextmanager

import pytest

embedded = pytest.mark.parametrize("stores", ["embedded"])


def body(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def refusal(response, status):
    assert body(response, status)["code"] == status
    return response.json()["message"]


def create(client, **options):
    """Returns the sandbox's path."""
    return "/v1/sandboxes/" + body(client.post("/v1/sandboxes", json=options), 201)["id"]


def run(client, box, command, **options):
    return body(client.post(f"{box}/run", json={"command": command, **options}))


def cell(client, box, code, **options):
    return body(client.post(f"{box}/run_code", json={"code": code, **options}))


def records(member, **terms):
    return [found["record"] for found in body(member.admin.get("/v1/records", params=terms))]


@contextmanager
def begun(member, line, *headers, content=b""):
    """An agent's request over a bare socket, which is closed at the end whatever is left of it."""
    head = [f"{line} HTTP/1.1", "Host: localhost", f"X-API-Key: {member.keys['agent']}", *headers]
    with socket.create_connection(("127.0.0.1", int(member.served.port)), timeout=30) as connection:
        connection.sendall("\r\n".join([*head, "", ""]).encode() + content)
        yield connection
