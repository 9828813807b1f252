"""Snapshots."""

revision, down_revision = "005", "004"


def upgrade() -> None:
    pass
