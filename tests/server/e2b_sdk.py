"""E2B's own SDKs, told nothing but the three variables. A test module takes the fixtures with

    from server.e2b_sdk import async_box, box, sdk  # noqa: F401

`box` and `async_box` are the code interpreter's sandboxes, which can do all that the plain ones can.
"""

import os
from types import SimpleNamespace

import pytest
import pytest_asyncio

_NOWHERE = "e2b.invalid"


def variables(member):
    """With another domain, no slip can lead to E2B's own hosts."""
    return member.e2b | {"E2B_DOMAIN": _NOWHERE, "NO_PROXY": "*", "no_proxy": "*"}


@pytest.fixture
def sdk(acme, monkeypatch):
    """The modules, as `e2b` and `interpreter`, aimed at `acme`. `aim(member)` turns them to another."""
    import e2b
    import e2b_code_interpreter

    def aim(member):
        for name, value in variables(member).items():
            monkeypatch.setenv(name, value)

    for name in [name for name in os.environ if name.startswith("E2B_")]:
        monkeypatch.delenv(name)
    aim(acme)
    return SimpleNamespace(e2b=e2b, interpreter=e2b_code_interpreter, aim=aim)


@pytest.fixture
def box(sdk):
    """It ends with its tenant, after the test."""
    return sdk.interpreter.Sandbox.create()


@pytest_asyncio.fixture
async def async_box(sdk):
    """For a test marked `pytest.mark.asyncio`."""
    return await sdk.interpreter.AsyncSandbox.create()
