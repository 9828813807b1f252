import os

import pytest

from fumehood import Policy
from fumehood.backends.landlock.backend import Landlock


@pytest.fixture(scope="session", params=[None, 4, 2], ids=["abi-newest", "abi-4", "abi-2"])
def backend(request):
    return Landlock(abi=request.param)


@pytest.fixture
def sandbox(sandbox):
    """Root waives the one promise that it cannot have in its own folders."""
    waiver = ["PRIV-3"] * (os.geteuid() == 0)

    def waiving(workspace=None, **sections):
        return sandbox(Policy.from_dict({"accept_unenforced": waiver} | sections), workspace=workspace)

    waiving.as_is = sandbox
    return waiving
