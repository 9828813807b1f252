"""Inspect's own checks, and no others."""

import pytest
from inspect_ai.util import SandboxUserUnsupportedError
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

from fumehood.integrations.inspect import FumehoodEnvironment

pytestmark = [pytest.mark.once, pytest.mark.anyio]
NEED_ROOT = ("test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def environments():
    environments = await FumehoodEnvironment.sample_init("conformance", None, {})
    yield environments
    await FumehoodEnvironment.sample_cleanup("conformance", None, environments, False)


@pytest.fixture
def sandbox_env(request, environments):
    if request.node.originalname in NEED_ROOT:
        reason = "it becomes root to add an account"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=SandboxUserUnsupportedError, strict=True))
    return environments["default"]
