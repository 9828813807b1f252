"""Each test that takes `server` or `serve` runs twice: embedded, and on PostgreSQL, Redis and MinIO."""

from contextlib import ExitStack
from pathlib import Path

import pytest
from server.services import Services


def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents and not item.get_closest_marker("twice"):
            item.add_marker("once")


@pytest.fixture(scope="session")
def services(tmp_path_factory):
    services = Services(tmp_path_factory.mktemp("services"))
    yield services
    services.stop()


@pytest.fixture(scope="session")
def servers(request, tmp_path_factory):
    """The long-lived server of each kind, started at first use."""
    from server.serving import Served

    started = {}

    def server(stores):
        if stores not in started:
            variables = request.getfixturevalue("services").fresh() if stores == "services" else None
            started[stores] = Served(tmp_path_factory.mktemp(stores), services=variables).start()
            request.addfinalizer(started[stores].stop)
        return started[stores]

    return server


@pytest.fixture(params=["embedded", "services"])
def stores(request):
    """To run on one alone: `@pytest.mark.parametrize("stores", ["embedded"])`."""
    return request.param


@pytest.fixture
def server(servers, stores):
    """Shared by all tests, each of which makes its own tenants."""
    return servers(stores)


@pytest.fixture
def serve(request, stores, tmp_path_factory):
    """Start a server for this test alone, which takes seconds. `beside` another, it is a second replica."""
    from server.serving import Served

    with ExitStack() as stack:

        def serve(*flags, beside=None, **variables):
            if beside:
                shared = {name: value for name, value in beside.variables.items() if name != "FUMEHOOD_HOME"}
            else:
                shared = request.getfixturevalue("services").fresh() if stores == "services" else {}
            served = Served(tmp_path_factory.mktemp("server"), *flags, services=shared | variables).start()
            stack.callback(served.stop)
            return served

        yield serve


@pytest.fixture
def join(server):
    """Make tenants, whose sandboxes end with the test."""
    members = []

    def join(policy=None, **options):
        members.append(server.tenant(policy, **options))
        return members[-1]

    yield join
    for member in members:
        member.admin.post("/v1/stop", json={})


@pytest.fixture
def acme(join):
    return join()
