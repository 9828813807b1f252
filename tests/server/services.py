"""TO BE WRITTEN: real PostgreSQL, Redis and MinIO on loopback."""

import pytest


class Services:
    def __init__(self, folder):
        pytest.skip("not written yet")

    def fresh(self):
        """The variables for a server with an empty database, Redis number and bucket of its own."""

    def down(self, name):
        """A context in which "postgres", "redis" or "minio" is stopped."""

    def stop(self): ...
