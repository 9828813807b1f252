"""E2B's own SDKs, told nothing but the three variables.

`box` and `async_box` are the code interpreter's sandboxes, which can do all that the plain ones can.
"""

import os
from functools import partial
from types import SimpleNamespace

import pytest
import pytest_asyncio


@pytest.fixture(scope="session")
def aim():
    """At a tenant, for as long as that `MonkeyPatch` lasts."""

    def aim(patch, member):
        for name in [name for name in os.environ if name.startswith("E2B_")]:
            patch.delenv(name)
        # With another domain, no slip can lead to E2B's own hosts.
        for name, value in (
            member.e2b | {"E2B_DOMAIN": "e2b.invalid", "NO_PROXY": "*", "no_proxy": "*"}
        ).items():
            patch.setenv(name, value)

    return aim


@pytest.fixture
def sdk(acme, aim, monkeypatch):
    """The modules, as `e2b` and `interpreter`, aimed at `acme`. `aim(member)` turns them to another."""
    import e2b
    import e2b_code_interpreter

    aim(monkeypatch, acme)
    return SimpleNamespace(e2b=e2b, interpreter=e2b_code_interpreter, aim=partial(aim, monkeypatch))


@pytest.fixture
def box(sdk):
    """It ends with its tenant, after the test."""
    return sdk.interpreter.Sandbox.create()


@pytest_asyncio.fixture
async def async_box(sdk):
    """For a test marked `pytest.mark.asyncio`."""
    return await sdk.interpreter.AsyncSandbox.create()


@pytest.fixture
def guest(acme):
    """A second agent's `key` of `acme`, and the way to `revoke` it."""
    key = acme.issue(name="guest")
    (id,) = (each["id"] for each in acme.admin.get("/v1/keys").json() if each["name"] == "guest")
    return SimpleNamespace(key=key, revoke=lambda: acme.admin.delete(f"/v1/keys/{id}").raise_for_status())
